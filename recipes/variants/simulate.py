"""Makes up a small genome, and reads for each row of sheet.csv, in the current folder.

The variants that it plants are listed in data/planted.tsv. A sample that pairs.csv names as a tumour has those of its
normal, and one more on each chromosome. The same row always gets the same reads.
"""

import csv
import os
import random

CHROMOSOMES = ["chr1", "chr2"]
LENGTH, READ, FRAGMENT, FRAGMENTS = 6000, 100, 300, 1200
COMPLEMENT = str.maketrans("ACGT", "TGCA")


def rows_of(path):
    with open(path, newline="") as file:
        return list(csv.DictReader(file))


def variants_of(sample):
    """(chromosome, position from 1, copies that carry it)"""
    dice = random.Random(sample)
    places = [(name, dice.randrange(FRAGMENT, LENGTH - FRAGMENT)) for name in CHROMOSOMES]
    own = [(name, position, dice.choice([1, 2])) for name, position in places]
    return own + (variants_of(normals[sample]) if sample in normals else [])


def copies_of(sample, name):
    copies = [list(genome[name]), list(genome[name])]
    for chromosome, position, count in variants_of(sample):
        for copy in copies[: count if chromosome == name else 0]:
            copy[position - 1] = genome[name][position - 1].translate(COMPLEMENT)
    return ["".join(copy) for copy in copies]


def write_reads(row):
    dice = random.Random(f"{row['sample']} {row['lane']}")
    copies = [copy for name in CHROMOSOMES for copy in copies_of(row["sample"], name)]
    ends = [[], []]
    for number in range(FRAGMENTS * (2 if row["r2"] else 4)):
        start = dice.randrange(LENGTH - FRAGMENT)
        fragment = dice.choice(copies)[start : start + FRAGMENT - dice.randrange(50)]
        for end, bases in zip(ends, [fragment, fragment[::-1].translate(COMPLEMENT)]):
            end.append(f"@read{number}\n{bases[:READ]}\n+\n{'I' * READ}\n")
    for path, end in zip([row["r1"], row["r2"]], ends):
        if path:
            with open(path, "w") as file:
                file.writelines(end)


genome = {name: "".join(random.Random(name).choices("ACGT", k=LENGTH)) for name in CHROMOSOMES}
normals = {row["tumour"]: row["normal"] for row in rows_of("pairs.csv")}
sheet = rows_of("sheet.csv")
os.makedirs("data", exist_ok=True)
with open("data/genome.fa", "w") as file:
    file.writelines(f">{name}\n{bases}\n" for name, bases in genome.items())
with open("data/planted.tsv", "w") as file:
    for sample in sorted({row["sample"] for row in sheet}):
        for name, position, count in sorted(variants_of(sample)):
            print(sample, name, position, "0/1" if count == 1 else "1/1", sep="\t", file=file)
for row in sheet:
    write_reads(row)
