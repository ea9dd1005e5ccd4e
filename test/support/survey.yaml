# The campaign that most of these tests run. Tile N is covered by exposures eN and eN+1, so neighbours share one.
# Every script first calls `begin`, which notes the instance in the trace and then runs faults/<task>.<unit> if it exists.
variables:
  CHUNKS: { value: 2, tracked: false }
  OBJECTS: 5
  PSF_MODEL: plain
campaign:
  state_dir: products/.spflow
  units:
    - name: tile
      file: tiles.txt
      dir: run/tiles/${{ unit.id }}
    - name: exposure
      of: tile
      listed_by: find
      file: ${{ parent.dir }}/exposures.txt
      id: '^e\d+'
      dir: run/exp/${{ unit.id }}
workflow:
  name: survey
  env:
    HERE: ${{ workspace.dir }}
  setup:
    - begin() { echo "$1[$2]" >> "$HERE/trace"; if [[ -e $HERE/faults/$1.$2 ]]; then . "$HERE/faults/$1.$2"; fi; }
  tasks:
    - name: find
      for_each: tile
      script:
        - begin find ${{ unit.id }}
        - printf 'e%sp\n' ${{ unit.id }} $((${{ unit.id }} + 1)) > exposures.txt
    - name: psf
      for_each: exposure
      script:
        - begin psf ${{ unit.id }}
        - mkdir psf
        - for ccd in ${ccds-0 1 2}; do echo ${{ unit.id }}-${{ PSF_MODEL }} > psf/model-$ccd.psf; done
      products:
        store: { path: psf, temporary: true }
      probes:
        completeness:
          floors:
            models: { glob: "psf/*.psf", min: 3 }
          part: '-(\d+)\.\w+$'
    - name: stamps
      for_each: tile
      depends_on: [psf]
      script:
        - begin stamps ${{ unit.id }}
        - models=$(for dir in ${{ units.exposure | map(attribute='dir') | map('quote') | join(' ') }}; do cat "$dir/psf/model-2.psf" || exit; done)
        - for object in $(seq ${objects-${{ OBJECTS }}}); do echo $object $models; done > stamps
        - 'echo "objects: $(wc -l < stamps)"'
      result: { objects: 'objects: (\d+)' }
      products:
        store: { path: stamps, temporary: true, read_by: [fit] }
    - name: fit
      for_each: tile
      depends_on: [stamps]
      inputs: [fit.ini]
      replicas: { count: "${{ CHUNKS }}", split: "${{ results.stamps.objects }}" }
      script:
        - begin fit_${{ replica.index }} ${{ unit.id }}
        - sed -n "${{ replica.first }},${{ replica.last }}s/$/ $(< "$HERE/fit.ini")/p" stamps > chunk-${{ replica.number }}
      products:
        chunk: { path: "chunk-${{ replica.number }}", temporary: true }
    - name: catalogue
      for_each: tile
      depends_on: [fit]
      script:
        - begin catalogue ${{ unit.id }}
        - cat $(seq -f chunk-%g ${{ task.fit | length }}) > ${{ products.catalogue | quote }}
      products:
        catalogue: { path: "${{ workspace.dir }}/products/${{ unit.id }}.txt", final: true }
