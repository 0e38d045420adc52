# A Dask cluster for Dask's Kubernetes operator. docs/deployment.md makes the two secrets.
apiVersion: kubernetes.dask.org/v1
kind: DaskCluster
metadata:
  name: typica
spec:
  scheduler:
    spec:
      volumes: &volumes
        - { name: tls, secret: { secretName: typica-tls } }
      containers:
        - name: scheduler
          image: &image registry.example.org/typica:0.2.0
          args: [dask, scheduler, --interface, eth0, --protocol, tls,
                 --dashboard-address, "127.0.0.1:8787"]
          ports:
            - { name: tcp-comm, containerPort: 8786, protocol: TCP }
          volumeMounts: &mounts
            - { name: tls, mountPath: /run/secrets/dask, readOnly: true }
    service:
      selector: { dask.org/cluster-name: typica, dask.org/component: scheduler }
      ports:
        - { name: tcp-comm, protocol: TCP, port: 8786, targetPort: tcp-comm }
  worker:
    replicas: 4
    spec:
      volumes: *volumes
      containers:
        - name: worker
          image: *image
          args: [dask, worker, --nthreads, "1", --name, $(DASK_WORKER_NAME),
                 --interface, eth0, --dashboard-address, "127.0.0.1:0"]
          env:
            - { name: DASK_SCHEDULER_ADDRESS, value: "tls://typica-scheduler:8786" }
          envFrom:
            - secretRef: { name: typica-credentials }
          volumeMounts: *mounts
          resources:
            limits: { cpu: "1", memory: 4Gi }
---
apiVersion: kubernetes.dask.org/v1
kind: DaskWorkerGroup
metadata:
  name: typica-gpu
spec:
  cluster: typica
  worker:
    replicas: 2
    spec:
      volumes:
        - { name: tls, secret: { secretName: typica-tls } }
      containers:
        - name: worker
          image: registry.example.org/typica:0.2.0
          args: [dask, worker, --nthreads, "2", --resources, GPU=1, --name, $(DASK_WORKER_NAME),
                 --interface, eth0, --dashboard-address, "127.0.0.1:0"]
          env:
            - { name: DASK_SCHEDULER_ADDRESS, value: "tls://typica-scheduler:8786" }
          envFrom:
            - secretRef: { name: typica-credentials }
          volumeMounts:
            - { name: tls, mountPath: /run/secrets/dask, readOnly: true }
          resources:
            # The cores decode images for the device.
            limits: { nvidia.com/gpu: "1", cpu: "16", memory: 16Gi }
