apiVersion: apps/v1
kind: Deployment
metadata:
  name: larder-worker
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: larder, app.kubernetes.io/component: worker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: larder, app.kubernetes.io/component: worker}
    spec:
      terminationGracePeriodSeconds: 120
      automountServiceAccountToken: false
      # Kubernetes would derive LARDER_* variables from the service's name.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: larder
          image: larder
          args: [worker, --listen, 0.0.0.0, --ports, http=8470, --tls-cert, /etc/larder-tls/tls.crt, --tls-key, /etc/larder-tls/tls.key]
          ports:
            - {name: http, containerPort: 8470}
          envFrom:
            - configMapRef: {name: larder-environment}
            - secretRef: {name: larder}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          # A worker sizes its work by its limits.
          resources:
            requests: {cpu: "4", memory: 4Gi}
            limits: {cpu: "4", memory: 4Gi}
          startupProbe:
            httpGet: {path: /healthz, port: http, scheme: HTTPS}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: http, scheme: HTTPS}
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http, scheme: HTTPS}
            timeoutSeconds: 5
          volumeMounts:
            - {name: data, mountPath: /var/lib/larder}
            - {name: tls, mountPath: /etc/larder-tls, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: data, emptyDir: {}}
        - {name: tls, secret: {secretName: larder-tls}}
        - {name: tmp, emptyDir: {}}
