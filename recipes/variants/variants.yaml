# Calls variants with bwa, samtools and bcftools. In a copy of this folder:
#
#   python3 simulate.py && spflow run -f variants.yaml
#
# The first run builds the programs from Bioconda. To use those on your PATH instead, add:  --set ENVIRONMENT=
variables: { ENVIRONMENT: "${{ recipe.dir }}/environment.yml" }
campaign:
  units:
    sample: { file: sheet.csv, id_column: sample, distinct: true }
    lane: { file: sheet.csv, id_column: [sample, lane], refs: { sample: sample } }
    pair: { file: pairs.csv, refs: { tumour: sample, normal: sample } }
    chrom: { values: [chr1, chr2] }
workflow:
  name: variants
  conda: ${{ ENVIRONMENT }}
  tasks:
    index:
      inputs: { genome: data/genome.fa }
      script: |
        mkdir ${{ products.dir | args }} && cp ${{ [inputs.genome, products.fasta] | args }}
        bwa index ${{ products.fasta | args }} && samtools faidx ${{ products.fasta | args }}
      products: { dir: index, fasta: index/genome.fa }
    map:
      for_each: lane
      depends_on: [index]
      inputs: { reads: ["${{ unit.r1 }}", "${{ unit.r2 }}"] }
      resources: { memory: "${{ 2 * (inputs.reads | size_mb) + 900 }}M" }
      script: |
        bwa mem -R '@RG\tID:${{ unit.id }}\tSM:${{ unit.sample.id }}' ${{ [products.index.fasta, inputs.reads] | args }} |
          samtools sort -o ${{ products.bam | args }}
      products: { bam: lane.bam }
    merge:
      for_each: sample
      depends_on: [map]
      script: samtools merge --write-index ${{ [products.bam, products.map.bam] | args }}
      products: { bam: sample.bam, csi: sample.bam.csi }
    recalibrate:
      for_each: [sample, chrom]
      depends_on: [merge]
      script: |
        samtools view -u ${{ products.merge.bam | args }} ${{ unit.chrom.id }} | samtools calmd -Arb - ${{ products.index.fasta | args }} > ${{ products.bam | args }}
      products: { bam: part.bam }
    joint:
      for_each: chrom
      depends_on: [recalibrate]
      script: bcftools mpileup -B -f ${{ [products.index.fasta, products.recalibrate.bam] | args }} | bcftools call -mv -o ${{ products.vcf | args }}
      products: { vcf: joint.vcf }
    cohort:
      depends_on: [joint]
      script: bcftools concat ${{ products.joint.vcf | args }} -o ${{ products.vcf | args }}
      products: { vcf: { path: cohort.vcf, final: true } }
    somatic:
      for_each: pair
      depends_on: [merge]
      script: |
        bcftools mpileup -f ${{ [products.index.fasta, unit.tumour.products.merge.bam, unit.normal.products.merge.bam] | args }} |
          bcftools call -mv | bcftools view -i 'GT[0]="alt" && GT[1]="ref"' -o ${{ products.vcf | args }}
      products: { vcf: { path: somatic.vcf, final: true } }
