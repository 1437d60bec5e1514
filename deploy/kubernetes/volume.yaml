apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: hogwild-data
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 5Gi
