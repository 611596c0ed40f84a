# larder-0 starts first and so becomes the primary. The others are its replicas.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: larder
spec:
  serviceName: larder-pods
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: larder, app.kubernetes.io/component: server}
  template:
    metadata:
      labels: {app.kubernetes.io/name: larder, app.kubernetes.io/component: server}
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
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: larder, app.kubernetes.io/component: server}
      containers:
        - name: larder
          image: larder
          args: [serve, --listen, 0.0.0.0, --tls-cert, /etc/larder-tls/tls.crt, --tls-key, /etc/larder-tls/tls.key]
          ports:
            - {name: http, containerPort: 8470}
            - {name: postgres, containerPort: 5470}
          envFrom:
            - configMapRef: {name: larder-environment}
            - secretRef: {name: larder}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          resources:
            requests: {cpu: "4", memory: 16Gi}
            limits: {memory: 16Gi}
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
            periodSeconds: 5
          volumeMounts:
            - {name: data, mountPath: /var/lib/larder}
            - {name: definitions, mountPath: /etc/larder, readOnly: true}
            - {name: tls, mountPath: /etc/larder-tls, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: definitions, configMap: {name: larder-definitions}}
        - {name: tls, secret: {secretName: larder-tls}}
        - {name: tmp, emptyDir: {}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 100Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: larder
spec:
  selector: {app.kubernetes.io/name: larder, app.kubernetes.io/component: server}
  # Replicas lag slightly; session affinity gives each client monotonic reads.
  sessionAffinity: ClientIP
  ports:
    - {name: http, port: 8470, targetPort: http}
    - {name: postgres, port: 5470, targetPort: postgres}
---
apiVersion: v1
kind: Service
metadata:
  name: larder-pods
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: larder, app.kubernetes.io/component: server}
  ports:
    - {name: http, port: 8470, targetPort: http}
    - {name: postgres, port: 5470, targetPort: postgres}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: larder
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: larder, app.kubernetes.io/component: server}
