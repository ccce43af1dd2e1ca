apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: copy
spec:
  storageClassName: fast
  accessModes: [ReadWriteOnce]
  volumeMode: Filesystem
  resources:
    requests:
      storage: 10Gi
