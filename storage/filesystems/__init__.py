"""fsspec's FTP, SFTP and HTTP file systems, made to report every failure."""
