{{ include "quintet.releaseJob" (dict "root" . "flags" (include "scale-to-zero.flags" .)) }}
