# nginx, Redis and PostgreSQL, in the shape that their usual charts give them. They know nothing of scale-to-zero.
apiVersion: apps/v1
kind: Deployment
metadata: {name: nginx}
spec:
  replicas: 2
  selector:
    matchLabels: {app: nginx}
  template:
    metadata:
      labels: {app: nginx}
    spec:
      containers:
        - name: nginx
          image: localhost/quintet/nginx:dev
          ports: [{containerPort: 80}]
          resources:
            requests: {cpu: 50m, memory: 64Mi}
---
apiVersion: v1
kind: Service
metadata: {name: nginx}
spec:
  selector: {app: nginx}
  ports: [{port: 80}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: redis}
spec:
  replicas: 1
  selector:
    matchLabels: {app: redis}
  template:
    metadata:
      labels: {app: redis}
    spec:
      containers:
        - name: redis
          image: localhost/quintet/databases:dev
          command: [redis-server, --protected-mode, "no", --save, ""]
          ports: [{name: redis, containerPort: 6379}]
          readinessProbe:
            exec: {command: [redis-cli, ping]}
            periodSeconds: 2
            timeoutSeconds: 5
---
apiVersion: v1
kind: Service
metadata: {name: redis}
spec:
  selector: {app: redis}
  ports: [{name: tcp-redis, port: 6379, targetPort: redis}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  replicas: 1
  serviceName: db-hl
  selector:
    matchLabels: {app: db}
  template:
    metadata:
      labels: {app: db}
    spec:
      initContainers:
        - name: volume-permissions
          image: localhost/quintet/databases:dev
          command: [chown, "999", /data]
          securityContext: {runAsUser: 0}
          volumeMounts: [{name: data, mountPath: /data}]
      containers:
        - name: postgresql
          image: localhost/quintet/databases:dev
          command:
            - sh
            - -ec
            - |
              if [ ! -e "$PGDATA/PG_VERSION" ]; then
                initdb --no-locale --auth=trust
                echo 'host all all all trust' >>"$PGDATA/pg_hba.conf"
              fi
              exec postgres -h '*' -k /data
          env: [{name: PGDATA, value: /data/main}]
          ports: [{name: tcp-postgresql, containerPort: 5432}]
          readinessProbe:
            exec: {command: [pg_isready, -h, 127.0.0.1]}
            periodSeconds: 2
            timeoutSeconds: 5
          volumeMounts: [{name: data, mountPath: /data}]
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        storageClassName: manual
        resources:
          requests: {storage: 1Gi}
        # Unless the defaults are spelt out, Helm and kubectl conflict over this list.
        volumeMode: Filesystem
      status: {phase: Pending}
---
apiVersion: v1
kind: Service
metadata: {name: db}
spec:
  selector: {app: db}
  ports: [{name: tcp-postgresql, port: 5432, targetPort: tcp-postgresql}]
---
apiVersion: v1
kind: Service
metadata: {name: db-hl}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: db}
  ports: [{name: tcp-postgresql, port: 5432, targetPort: tcp-postgresql}]
