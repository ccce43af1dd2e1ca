# Three tiers: nginx, an API that counts its visits, and the Redis that holds the count.
apiVersion: v1
kind: ConfigMap
metadata: {name: front}
data:
  nginx.conf: |
    daemon off;
    user root root;
    pid /nginx.pid;
    events {}
    http {
      access_log off;
      client_body_temp_path /body;
      proxy_temp_path /proxy;
      fastcgi_temp_path /fastcgi;
      uwsgi_temp_path /uwsgi;
      scgi_temp_path /scgi;
      server {
        listen 80;
        location / { proxy_pass http://api:8080; }
      }
    }
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: front}
spec:
  replicas: 2
  selector:
    matchLabels: {app: front}
  template:
    metadata:
      labels: {app: front}
    spec:
      containers:
        - name: nginx
          image: localhost/quintet/nginx:dev
          volumeMounts: [{name: config, mountPath: /etc/nginx.conf, subPath: nginx.conf}]
          readinessProbe: {httpGet: {port: 80}, periodSeconds: 1, timeoutSeconds: 5}
      volumes: [{name: config, configMap: {name: front}}]
      terminationGracePeriodSeconds: 1
---
apiVersion: v1
kind: Service
metadata: {name: front}
spec:
  selector: {app: front}
  ports: [{port: 80}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: api}
spec:
  replicas: 2
  progressDeadlineSeconds: 30
  selector:
    matchLabels: {app: api}
  template:
    metadata:
      labels: {app: api}
    spec:
      containers:
        - name: api
          image: localhost/quintet/testbed:dev
          args: [counter, "redis:6379"]
          readinessProbe: {httpGet: {port: 8080}, periodSeconds: 1, timeoutSeconds: 5}
          lifecycle: {preStop: {sleep: {seconds: 5}}}
      terminationGracePeriodSeconds: 6
---
apiVersion: v1
kind: Service
metadata: {name: api}
spec:
  selector: {app: api}
  ports: [{port: 8080}]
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
          readinessProbe: {tcpSocket: {port: 6379}, periodSeconds: 1}
---
apiVersion: v1
kind: Service
metadata: {name: redis}
spec:
  selector: {app: redis}
  ports: [{port: 6379}]
