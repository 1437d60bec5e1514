# Holds the volume open for an hour: kubectl cp hogwild-results:/data/benchmark ./benchmark
apiVersion: v1
kind: Pod
metadata:
  name: hogwild-results
spec:
  restartPolicy: Never
  terminationGracePeriodSeconds: 1
  securityContext: {runAsNonRoot: true, runAsUser: 1000, runAsGroup: 1000}
  containers:
    - name: results
      image: hogwild:latest
      imagePullPolicy: IfNotPresent
      command: [sleep, "3600"]
      resources:
        requests: {cpu: 50m, memory: 64Mi}
        limits: {memory: 256Mi}
      volumeMounts:
        - {name: data, mountPath: /data, readOnly: true}
  volumes:
    - name: data
      persistentVolumeClaim: {claimName: hogwild-data}
