#!/usr/bin/env bash
# Trains, exports and evaluates the runs whose figures are in docs/training.md.
#
#   recipes/run.sh DATA OUT [RECIPE...]      with no RECIPE, all of them
#
# DATA holds omniglot/, cifar-fs/, objects/grocery/ and cub/test/ (see docs/contributing.md).
set -euo pipefail
data=$(realpath "$1") out=$2
shift 2
chosen=" $* "

# recipe NAME FOLDER WAYS OPTION...
recipe() {
    local name=$1 folder=$2 ways=$3
    shift 3
    [[ $chosen == "  " || $chosen == *" $name "* ]] || return 0
    if [[ ! -d $folder/train ]]; then  # deal the classes in turn to train/ and test/
        local splits=(train test) count=0 class
        mkdir -p "$out/$name-data"/{train,test}
        for class in "$folder"/*/; do ln -sf "${class%/}" "$out/$name-data/${splits[count++ % 2]}/"; done
        folder=$out/$name-data
        fsl-edge evaluate objects "$folder" --way "$ways"
    fi
    time fsl-edge train "$folder" "$@" -o "$out/$name"
    fsl-edge export "$out/$name" -o "$out/$name-model"
    for way in $ways; do
        fsl-edge evaluate "$out/$name-model" "$folder" --way "$way"
        [[ $name != omniglot-protonet* ]] || fsl-edge evaluate "$out/$name-model" "$folder" --way "$way" --quarter-turns
    done
}

export LC_COLLATE=C
# Keeps glibc from handing every tensor's memory back to the system; the stated times were measured so.
export MALLOC_MMAP_THRESHOLD_=1000000000 MALLOC_TRIM_THRESHOLD_=2000000000
omniglot=(--backbone conv4 --image-size 28)
cifar=(--backbone conv4 --image-size 32)

recipe omniglot-protonet "$data/omniglot" "5 20" "${omniglot[@]}" --steps 1500
recipe omniglot-protonet-long "$data/omniglot" "5 20" "${omniglot[@]}" --way 64 --queries 5 --steps 14000
recipe omniglot-minutes "$data/omniglot" "5 20" "${omniglot[@]}" --minutes 4
for method in matching siamese contrastive triplet fomaml anil dtn arcface; do
    recipe "omniglot-$method" "$data/omniglot" 5 "${omniglot[@]}" --method "$method" --steps 400
done
recipe omniglot-maml "$data/omniglot" 5 "${omniglot[@]}" --method maml --steps 300
recipe cifar-protonet "$data/cifar-fs" 5 "${cifar[@]}"
recipe cifar-dtn "$data/cifar-fs" 5 "${cifar[@]}" --method dtn
recipe grocery "$data/objects/grocery" 20
recipe distill "$data/cub/test" 14 --method distill
recipe distill-grocery "$data/objects/grocery" 20 --method distill
