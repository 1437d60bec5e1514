apiVersion: batch/v1
kind: Job
metadata:
  name: hogwild-benchmark
spec:
  backoffLimit: 2
  # A new pod would be refused while the old one still holds the folder.
  podReplacementPolicy: Failed
  podFailurePolicy:
    rules:
      # An eviction is no failure: the next pod repeats the command, which goes on where it stopped.
      - action: Ignore
        onPodConditions:
          - {type: DisruptionTarget, status: "True"}
      # Bad settings will not get better.
      - action: FailJob
        onExitCodes: {containerName: benchmark, operator: In, values: [2]}
  template:
    spec:
      restartPolicy: Never
      # A run saves and exits within 10 s of SIGTERM.
      terminationGracePeriodSeconds: 30
      securityContext: {runAsNonRoot: true, runAsUser: 1000, runAsGroup: 1000, fsGroup: 1000}
      containers:
        - name: benchmark
          image: hogwild:latest
          imagePullPolicy: IfNotPresent
          args:
            - benchmark
            - --env=BipedalWalker-v3
            - --algos=a3c,a2c,a2c_v2,ppo
            - --timesteps=1000000
            - --seeds=1,2,3
            - --outdir=/data/benchmark
          # The CPU limit sets the number of workers. Allow 0.5 GiB for each, and 1.5 GiB more.
          resources:
            requests: {cpu: "4", memory: 4Gi}
            limits: {cpu: "4", memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: shm, mountPath: /dev/shm}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: hogwild-data}
        - name: shm
          emptyDir: {medium: Memory, sizeLimit: 512Mi}
