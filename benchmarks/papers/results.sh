#!/usr/bin/env bash
# Measures the tables of docs/research-tables.md into benchmarks/papers/results/. Run it from the repository's root:
#
#   MINI=mini_imagenet_test/ BIRDS=cub20/ benchmarks/papers/results.sh [STUDY...]
#
# It needs `handful data cifar_fs` and `handful data fc100`. MINI and BIRDS are class folders, which that page describes.
# It trains only what checkpoints/ lacks.
# The studies that start with mini_ need `handful data mini_imagenet FOLDER --size 84`. They, `resnet` and
# `cifar_handful` run only when named, as some take hours.
# PRECISION=bf16-mixed saves a third of that time on a processor with bfloat16 instructions.
# Finished runs and stored answers are reused, so run it again after an interruption.
set -euo pipefail

RUNS=${RUNS:-runs}
CONV4=$RUNS/cifar_fs-conv4-laptop
FC100=$RUNS/fc100-conv4-laptop
MINI_RUNS=$RUNS/mini_imagenet-conv4-laptop-84
RESNET_RUNS=$RUNS/cifar_fs-resnet12-laptop-resnet
COVARIANCE=$RUNS/cifar_fs-conv4-covariance-covariance
MINI_COVARIANCE=$RUNS/mini_imagenet-conv4-covariance-covariance-84
RESULTS=benchmarks/papers/results
OWN_SCORES=(--against /probability --against /distance --against /nearest-cosine)
FROZEN=(--recipe benchmarks/papers/ideal_frozen.toml)

bench() { # FILE SUITE [OPTION...]
  handful bench -o "$RESULTS/$1.csv" --suite "$2" --runs "$CONV4" "${@:3}"
}

train_once() { # FOLDER METHOD [OPTION...]
  [[ -f $1/${2/\//.}/run.json ]] || handful train "$2" --runs "$1" "${@:3}"
}

copy_runs() { # FOLDER RUN...
  mkdir -p "$1"
  for run in "${@:2}"; do
    [[ ! -f $run/run.json || -e $1/$(basename "$run") ]] || cp -r "$run" "$1/"
  done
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
  bench cifar_fs_open_set snatcher-2 --add protonet "${OWN_SCORES[@]}"
}

weak_rivals() {
  bench cifar_fs_weak_rivals open-world matchingnet{,/no-context,/soft} peeler{,/unit-scales} \
    --against protonet-pretrained --noise none --noise in_task:0.4
}

snatcher_studies() {
  bench cifar_fs_snatcher_normalisation snatcher-8 --against snatcher-l
  bench cifar_fs_snatcher_distance snatcher-5 --against snatcher-l
  bench cifar_fs_snatcher_thresholds snatcher-9 --add simpleshot --add calibrated
}

ways() {
  local plots=$RUNS/plots
  bench cifar_fs_snatcher_ways snatcher-ways --add simpleshot --plots "$plots"
  cp "$plots/logit-norms-snatcher-l-5-way-1-shot.png" "$RESULTS/figures/"
  handful bench snatcher-f snatcher-t snatcher-l simpleshot --suite snatcher-ways --runs "$FC100" --plots "$plots" \
    -o "$RESULTS/fc100_snatcher_ways.csv"
  cp "$plots"/against-ways-*.png "$RESULTS/figures/"
}

cross_domain() {
  bench cifar_fs_cross_domain snatcher-6 --stand-in "cub=$BIRDS" --add simpleshot
}

open_world() {
  bench cifar_fs_open_world open-world
}

open_world_dinov2() {
  handful bench --suite open-world --runs "$RUNS/cifar_fs@100-dinov2-small-laptop" --train-on cifar_fs@100 \
    --backbone dinov2-small -o "$RESULTS/cifar_fs_open_world_dinov2.csv"
}

larger() { # RECIPE FOLDER FILE SUITE [OPTION...]
  handful bench -o "$RESULTS/$3.csv" --suite "$4" --recipe "$1" --runs "$2" --precision "${PRECISION:-32-true}" "${@:5}"
}

mini() { larger laptop-84 "$MINI_RUNS" "mini_imagenet_$1" "${@:2}"; }
CIFAR_NOISE=(--foreign cifar_fs@100)
IDEALS=(ideal-b ideal-t --against ideal-b/uniform-weights)
SNATCHERS=(snatcher-f snatcher-t snatcher-l)

mini_noise() {
  mini noise ideal-1-4 "${IDEALS[@]}" --against protonet-cosine --against css-prior "${CIFAR_NOISE[@]}" \
    protonet supervised calibrated protonet-pretrained feat rnnp median-prototype weighted-prototype simpleshot oslo tim laplacianshot pt-map
}

mini_open_set() {
  mini open_set snatcher-2 "${SNATCHERS[@]}" "${OWN_SCORES[@]}" feat simpleshot calibrated protonet-pretrained nndr openmax
}

# The three trainings share the backbones that they start from, the cosine ProtoNet among them.
mini_seeds() {
  train_once "$MINI_RUNS" protonet-cosine --recipe laptop-84
  for seed in 1 2; do
    copy_runs "$MINI_RUNS/seed=$seed" "$MINI_RUNS/protonet-cosine"
  done
  mini noise_seeds ideal-1-4 "${IDEALS[@]}" --against protonet-cosine "${CIFAR_NOISE[@]}" --training-seeds 3
  mini open_set_seeds snatcher-2 "${SNATCHERS[@]}" "${OWN_SCORES[@]}" --training-seeds 3
}

mini_ways() {
  mini snatcher_ways snatcher-ways "${SNATCHERS[@]}" simpleshot --data mini_imagenet@100 --plots "$RUNS/plots"
  cp "$RUNS"/plots/against-ways-*.png "$RESULTS/figures/"
}

mini_cross_domain() { mini cross_domain snatcher-6 "${SNATCHERS[@]}" simpleshot --stand-in "cub=$BIRDS"; }

mini_ablations() {
  mini ideal_ablations ideal-5-trained --against ideal-b "${CIFAR_NOISE[@]}"
  python -m benchmarks.papers.ideal_spaces "$CONV4/ideal-b" "$MINI_RUNS/ideal-b" >"$RESULTS/tools/ideal_spaces.csv"
}

# Handful, and its controls on the same backbone.
HANDFUL_NOISE=(ideal-1-4 handful --against centroids --against ideal-b --against tranfs)

mini_handful() {
  larger covariance-84 "$MINI_COVARIANCE" mini_imagenet_handful_noise "${HANDFUL_NOISE[@]}" "${CIFAR_NOISE[@]}"
  larger covariance-84 "$MINI_COVARIANCE" mini_imagenet_handful_unknown snatcher-2 --shot 5 \
    handful{,/no-cohort,/no-audit} ideal-b \
    --noise none --noise in_task:0.4 --noise out_of_task:0.4 \
    --against centroids --against snatcher-f --against snatcher-t --against snatcher-l
}

cifar_handful() { larger covariance "$COVARIANCE" cifar_fs_handful_noise "${HANDFUL_NOISE[@]}" --foreign "$MINI"; }

mini_snatcher_f() {
  train_once "$MINI_COVARIANCE" snatcher-f --recipe covariance-84
  python -m benchmarks.papers.snatcher_f_parts "$CONV4/snatcher-f" "$MINI_COVARIANCE/snatcher-f" \
    >"$RESULTS/tools/snatcher_f_parts.csv"
}

resnet() {
  larger laptop-resnet "$RESNET_RUNS" cifar_fs_resnet_noise ideal-1-4 "${IDEALS[@]}" --against supervised \
    calibrated --foreign "$MINI"
  larger laptop-resnet "$RESNET_RUNS" cifar_fs_resnet_open_set snatcher-2 "${SNATCHERS[@]}" "${OWN_SCORES[@]}" \
    feat calibrated
}

mini_resnet() { # BACKBONE
  local runs=$RUNS/mini_imagenet-$1-$1-64
  RUNS=$runs RECIPE=$1-64 BACKBONE=$1 benchmarks/papers/resnet.sh --unbounded
  cp "$runs/open_set.csv" "$RESULTS/mini_imagenet_$1_open_set.csv"
  cp "$runs/noise.csv" "$RESULTS/mini_imagenet_$1_noise.csv"
}

mini_resnet12() { mini_resnet resnet12; }
mini_resnet18() { mini_resnet resnet18; }

# Copies the larger studies' runs to checkpoints/, without their ONNX files, which repeat the weights.
keep() {
  keep_runs "$MINI_RUNS" mini_imagenet
  keep_runs "$RESNET_RUNS" resnet12
  keep_runs "$RUNS/mini_imagenet-resnet12-resnet12-64" resnet12-64
  keep_runs "$RUNS/mini_imagenet-resnet18-resnet18-64" resnet18-64
  keep_runs "$MINI_COVARIANCE" covariance-84 tranfs
  keep_runs "$COVARIANCE" covariance 'tranfs|ideal-b'
}

# A run's weights are kept unless it is an extra seed, an ablation, untrained (it then has no curves), over 25 MB,
# or left out by name to keep checkpoints/ small.
keep_runs() { # FOLDER NAME [PATTERN]
  for record in "$1"/{,seed=*/}*/run.json; do
    [[ -f $record ]] || continue
    local run=${record%/*} kept
    local name=${run#"$1"/}
    [[ $name != */* ]] || ! cmp -s "$record" "$1/${name#*/}/run.json" || continue # shared by the seeds
    if [[ $name == *[./]* || $name =~ ^(${3:-/})$ || ! -f $run/curves.csv || $(find "$run" -size +25000000c) ]]; then
      kept=checkpoints/records/$2/$name
      mkdir -p "$kept"
      (cd "$run" && sha256sum weights.safetensors) >"$kept/weights.sha256"
    else
      kept=checkpoints/$2/$name
      mkdir -p "$kept"
      cp "$run/weights.safetensors" "$kept"
    fi
    find "$run" -name run.json -exec cp {} "$kept" \; -o -name curves.csv -exec cp {} "$kept" \;
  done
}

copy_runs "$CONV4" checkpoints/*
copy_runs "$FC100" checkpoints/fc100/*
copy_runs "$MINI_RUNS" checkpoints/mini_imagenet/*
copy_runs "$COVARIANCE" checkpoints/covariance/*
copy_runs "$COVARIANCE/laptop" checkpoints/supervised
copy_runs "$MINI_COVARIANCE" checkpoints/covariance-84/*
copy_runs "$MINI_COVARIANCE/laptop-84" checkpoints/mini_imagenet/css-prior

(($#)) || set -- noise ablations eta gamma base_and_novel fc100 open_set weak_rivals snatcher_studies ways \
  cross_domain open_world open_world_dinov2
for study; do
  "$study"
done
