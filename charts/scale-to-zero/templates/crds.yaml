{{ include "quintet.crds" (dict "root" . "crds" (.Files.Get "crds.yaml")) }}
