{{ include "quintet.releaseJob" (dict "root" . "extra" (include "virtualservice.extra" .)) }}
