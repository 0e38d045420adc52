# Deployments for a work pool whose workers have typica installed: nothing is built or pulled.
#   prefect deploy --prefect-file deployment/prefect.yaml --all
name: typica
build: null
push: null
pull: []

definitions:
  common: &common
    name: typica
    work_pool: { name: typica }
    concurrency_limit: { limit: 1, collision_strategy: CANCEL_NEW }
  on_cluster: &on_cluster
    store: "{{ $TYPICA_STORE }}"
    scheduler: "{{ $TYPICA_SCHEDULER }}"

deployments:
  - <<: *common
    entrypoint: typica.flows.describe.describe
    parameters: { <<: *on_cluster, source: "{{ $TYPICA_SOURCE }}" }
    schedules: [{ cron: "0 2 * * *" }]

  - <<: *common
    entrypoint: typica.flows.upkeep.prune
    parameters: { store: "{{ $TYPICA_STORE }}" }

  - <<: *common
    entrypoint: typica.flows.zeroshot.fit
    parameters: *on_cluster

  - <<: *common
    entrypoint: typica.flows.evaluation.evaluate
    parameters: *on_cluster
