# Whoever reaches a Dask port can run code, so every connection must present this certificate.
distributed:
  comm:
    require-encryption: true
    default-scheme: tls
    tls:
      ca-file: /run/secrets/dask/tls.crt
      scheduler: &identity
        cert: /run/secrets/dask/tls.crt
        key: /run/secrets/dask/tls.key
      worker: *identity
      client: *identity
