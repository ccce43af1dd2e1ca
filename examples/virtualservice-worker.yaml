apiVersion: batch/v1
kind: CronJob
metadata:
  name: report
  annotations:
    lazy-xds: "true"
    quintet.dev/dependency-selector: tier=data
spec:
  schedule: "@daily"
  jobTemplate:
    spec:
      template:
        metadata:
          labels: {app: report}
        spec:
          restartPolicy: Never
          containers:
            - {name: report, image: report, args: [--orders=http://orders.shop]}
