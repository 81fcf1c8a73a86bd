#!/usr/bin/env bash
# Measures the tables of docs/results*.md into benchmarks/results/. Run it from the repository's root:
#
#   MINI=mini_imagenet_test/ BIRDS=cub20/ benchmarks/paper_results.sh [STUDY...]
#
# It needs `handful data cifar_fs` and `handful data fc100`. MINI and BIRDS are class folders, which those pages describe.
# Finished runs and stored answers are reused, so run it again after an interruption.
set -euo pipefail

RUNS=${RUNS:-runs}
CONV4=$RUNS/cifar_fs-conv4-laptop
FC100=$RUNS/fc100-conv4-laptop
RESULTS=benchmarks/results
FROZEN=(--recipe benchmarks/recipes/ideal_frozen.toml)

bench() { # FILE SUITE [OPTION...]
  handful bench -o "$RESULTS/$1.csv" --suite "$2" --runs "$CONV4" "${@:3}"
}

train_once() { # FOLDER METHOD [OPTION...]
  [[ -f $1/${2/\//.}/run.json ]] || handful train "$2" --runs "$1" "${@:3}"
}

noise() {
  bench cifar_fs_noise ideal-1-4 --foreign "$MINI" --against protonet-pretrained --against ideal-b/uniform-weights \
    --add maml/transductive
}

# γ acts only on a backbone, so its ablation is trained in full. Those of η train only the weight network.
ablations() {
  train_once "$CONV4" ideal-b/no-intra-loss "${FROZEN[@]}"
  train_once "$CONV4" ideal-b/no-inter-loss
  train_once "$CONV4" ideal-b/no-noise-losses "${FROZEN[@]}" \
    --set start.encoder.contrastive=ideal-b/no-inter-loss:encoder.contrastive \
    --set start.encoder.meta=ideal-b/no-inter-loss:encoder.meta \
    --set "note=The two backbones of no-inter-loss, frozen; a fresh weight network is trained on cached features."
  bench cifar_fs_ideal_ablations ideal-5 --foreign "$MINI" --against ideal-b
}

eta() {
  for weight in 0.3 0.5 0.7 0.9; do
    train_once "$CONV4" "ideal-b/eta=$weight" "${FROZEN[@]}"
  done
  bench cifar_fs_ideal_eta ideal-eta --foreign "$MINI" --against ideal-b
}

gamma() {
  bench cifar_fs_ideal_gamma ideal-gamma --foreign "$MINI" --against ideal-b
}

base_and_novel() {
  bench cifar_fs_base_and_novel ideal-6 --foreign "$MINI" --data cifar_fs@50 \
    protonet protonet-pretrained feat rnnp tranfs ideal-b ideal-t --against ideal-b/uniform-weights
}

fc100() {
  local data=(--data fc100)
  train_once "$FC100" supervised "${data[@]}" --set stages.steps=6000 --set stages.validate_every=2000 \
    --set "note=32 px, 11 epochs on one cycle."
  train_once "$FC100" conditional-simsiam "${data[@]}" --set stages.steps=200 \
    --set "note=Starts from its teacher, for 200 steps at 32 px, with a narrow projector and milder views."
  train_once "$FC100" ideal-b "${data[@]}" --set stages.meta.steps=250 --set stages.meta.validate_every=250 \
    --set "note=As on CIFAR-FS, with half of the episodes end to end and a shorter pre-training."
  train_once "$FC100" protonet "${data[@]}" --set stages.steps=2800 --set stages.validate_every=1400 \
    --set "note=From scratch at 32 px, on 2,800 16-way episodes with SGD."
  train_once "$FC100" protonet-pretrained "${data[@]}"
  handful bench ideal-b protonet --suite ideal-1-4 --runs "$FC100" --foreign "$MINI" \
    --against ideal-b/uniform-weights --against protonet-pretrained --against protonet -o "$RESULTS/fc100_noise.csv"
}

open_set() {
  bench cifar_fs_open_set snatcher-2 --add protonet --against /probability --against /distance --against /nearest-cosine
}

snatcher_studies() {
  bench cifar_fs_snatcher_normalisation snatcher-8 --against snatcher-l
  bench cifar_fs_snatcher_distance snatcher-5 --against snatcher-l
  bench cifar_fs_snatcher_thresholds snatcher-9 --add simpleshot --add calibrated
}

ways() {
  bench cifar_fs_snatcher_ways snatcher-ways --add simpleshot
}

cross_domain() {
  bench cifar_fs_cross_domain snatcher-6 --stand-in "cub=$BIRDS" --add simpleshot
}

open_world() {
  bench cifar_fs_open_world open-world --against calibrated
}

open_world_dinov2() {
  handful bench --suite open-world --runs "$RUNS/cifar_fs@100-dinov2-small-laptop" --train-on cifar_fs@100 \
    --backbone dinov2-small --against calibrated -o "$RESULTS/cifar_fs_open_world_dinov2.csv"
}

mkdir -p "$CONV4" "$FC100"
for record in checkpoints/*/run.json checkpoints/fc100/*/run.json; do
  run=$(dirname "$record")
  [[ $run == checkpoints/fc100/* ]] && folder=$FC100 || folder=$CONV4
  [[ ! -f $record || -e $folder/$(basename "$run") ]] || cp -r "$run" "$folder/"
done

(($#)) || set -- noise ablations eta gamma base_and_novel fc100 open_set snatcher_studies ways cross_domain \
  open_world open_world_dinov2
for study; do
  "$study"
done
