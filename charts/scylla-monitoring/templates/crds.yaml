{{ include "quintet.crds" (dict "root" . "crds" (.Files.Get "crds.yaml" | replace "scylla.scylladb.com" .Values.apiGroup)) }}
