#!/bin/sh
# The runs behind docs/papers.md. Usage: benchmarks/papers.sh DATA OUT [masks] [digits] [cracks] [cifar10]
set -eu
data=$1 out=$2
shift 2
[ $# -gt 0 ] || set -- masks digits cracks cifar10
mkdir -p "$out"

masks() {
    swarmlens compare "$data/maskedface" --faces --preset mask-paper --name masks \
        --method pso --method gwo --method woa --method bat --runs 2 \
        --test-share 0.1 --test-share 0.3 --test-share 0.5 --test-share 0.7 --test-share 0.9 \
        --set agents=5 --set iterations=5 --set image_size=32 --set epochs=5..20 \
        --home "$out/home" --out "$out/masks.html"
}

hybrid() {
    name=$1
    shift
    swarmlens search "$data/$name" --preset bees-paper --name "$name" --set batch_size=64 "$@" \
        --home "$out/home" --out "$out/$name.onnx"
}

for run; do
    case $run in
    masks) masks ;;
    digits) hybrid digits --set epochs=6 --set image_size=28 --set flip=false ;;
    cracks) hybrid cracks --set epochs=6 ;;
    cifar10) hybrid cifar10 --set epochs=1 ;;
    *) echo "there is no run $run" >&2 && exit 2 ;;
    esac
    swarmlens report "$run" --home "$out/home" --out "$out/$run.json"
done
