apiVersion: cstor.openebs.io/v1
kind: CStorVolumeReplica
metadata:
  name: pvc-ours
  labels:
    cstorpoolinstance.openebs.io/uid: our-instance
    cstorvolume.openebs.io/name: pvc-ours
spec:
  capacity: 5Gi
  targetIP: 127.0.0.1
