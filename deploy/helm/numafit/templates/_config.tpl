{{/* Refuses the mistakes in `config` that values.schema.json cannot express. */}}

{{- define "numafit.checkConfig" -}}
{{- with .exporterPeriod -}}
  {{- $seconds := 0.0 -}}
  {{- $units := dict "ms" 0.001 "s" 1 "m" 60 "h" 3600 "d" 86400 -}}
  {{- range regexFindAll "[0-9.]+[a-z]+" . -1 -}}
    {{- $seconds = addf $seconds (mulf (regexFind "[0-9.]+" .) (get $units (regexFind "[a-z]+" .))) -}}
  {{- end -}}
  {{- if or (lt $seconds 1.0) (gt $seconds 86400.0) -}}
    {{- fail (printf "config.exporterPeriod: got %s; write a duration from 1s to 24h" .) -}}
  {{- end -}}
{{- end -}}
{{- with (.scoring).weights -}}
  {{- $sum := 0.0 -}}
  {{- range . }}{{ $sum = addf $sum (toString . | trim) }}{{ end -}}
  {{- if not $sum }}{{ fail "config.scoring.weights: all are 0; give at least one resource a weight" }}{{ end -}}
{{- end -}}
{{- $names := dict -}}
{{- range $index, $pool := .nodePools -}}
  {{- $place := printf "config.nodePools[%d]" $index -}}
  {{- /* To `default`, 0 and false are empty, but to serve they are names. */ -}}
  {{- $given := ternary "" (toString ($pool).name) (kindIs "invalid" ($pool).name) -}}
  {{- $name := $given | default (printf "pool-%d" (add1 $index)) -}}
  {{- if hasKey $names $name }}{{ fail (printf "%s.name: an earlier pool is also called %q; rename one" $place $name) }}{{ end -}}
  {{- $_ := set $names $name true -}}
  {{- with ($pool).kubelet -}}
    {{- include "numafit.checkKubelet" (list (printf "%s.kubelet" $place) (.kubeletconfig | default .)) -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{/* Takes a place for messages, and the kubelet's fields. */}}
{{- define "numafit.checkKubelet" -}}
{{- $place := first . -}}
{{- $kubelet := last . -}}
{{- include "numafit.refuseTypos" (list $place $kubelet "topologyManagerPolicy topologyManagerScope topologyManagerPolicyOptions cpuManagerPolicy cpuManagerPolicyOptions memoryManagerPolicy reservedSystemCPUs") -}}
{{- include "numafit.refuseTypos" (list $place $kubelet.topologyManagerPolicyOptions "prefer-closest-numa-nodes max-allowable-numa-nodes") -}}
{{- include "numafit.refuseTypos" (list $place $kubelet.cpuManagerPolicyOptions "full-pcpus-only distribute-cpus-across-numa align-by-socket") -}}
{{- range regexFindAll "[0-9]+-[0-9]+" (toString $kubelet.reservedSystemCPUs | nospace) -1 -}}
  {{- $ends := splitList "-" . -}}
  {{- if gt (atoi (first $ends)) (atoi (last $ends)) -}}
    {{- fail (printf "%s: reservedSystemCPUs has the range %s; write the lower id first" $place .) -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{/*
Takes a place, a mapping and the keys that numafit reads. A typo differs from one of those in its
case and punctuation, and in two neighbouring letters at most. No real key of the kubelet's does.
*/}}
{{- define "numafit.refuseTypos" -}}
{{- $place := first . -}}
{{- $known := splitList " " (last .) -}}
{{- $others := dict -}}
{{- range $key, $_ := index . 1 -}}
  {{- if not (has $key $known) }}{{ $_ := set $others (regexReplaceAll "[^a-z0-9]" (lower $key) "") $key }}{{ end -}}
{{- end -}}
{{- range $meant := ternary $known list (not (empty $others)) -}}
  {{- $word := lower $meant | replace "-" "" -}}
  {{- $forms := list -}}
  {{- range until (sub (len $word) 1 | int) -}}
    {{- $forms = append $forms (printf "%s.{0,3}%s" (substr 0 . $word) (substr (add . 2 | int) (len $word) $word)) -}}
  {{- end -}}
  {{- with regexFind (printf "(?m)^(%s)$" (join "|" $forms)) (keys $others | sortAlpha | join "\n") -}}
    {{- fail (printf "%s: %q would be ignored; did you mean %q?" $place (get $others .) $meant) -}}
  {{- end -}}
{{- end -}}
{{- end -}}
