{{ include "quintet.releaseJob" (dict "root" . "extra" (include "scale-to-zero.extra" .)) }}
