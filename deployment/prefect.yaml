# Deployments for a work pool whose workers have typica installed: nothing is built or pulled.
#   prefect deploy --prefect-file deployment/prefect.yaml --all
name: typica
build: null
push: null
pull: []

deployments:
  - name: nightly
    entrypoint: typica.flows.describe.describe
    parameters:
      source: "{{ $TYPICA_SOURCE }}"
      store: "{{ $TYPICA_STORE }}"
      scheduler: "{{ $TYPICA_SCHEDULER }}"
    schedules:
      - cron: "0 2 * * *"
    concurrency_limit: { limit: 1, collision_strategy: CANCEL_NEW }
    work_pool: { name: typica }
