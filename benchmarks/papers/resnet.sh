#!/usr/bin/env bash
# Trains and scores every method of the `h100` recipe, in pieces. Run it from the repository's root:
#
#   until benchmarks/papers/resnet.sh; do [[ $? == 75 ]] || break; done
#
# One call works for at most PIECE (8m), and ends with status 75 if work is left. The next goes on from there.
# It needs `handful data mini_imagenet FOLDER --size 84`, `handful data cifar_fs` and GNU timeout.
# BACKBONE=resnet18 gives the other ResNet. RECIPE gives another recipe. The runs and the results go to RUNS.
set -euo pipefail

RECIPE=${RECIPE:-h100}
DATA=${DATA:-mini_imagenet}
BACKBONE=${BACKBONE:-resnet12}
RUNS=${RUNS:-runs/$DATA-$BACKBONE-$RECIPE}

piece() { # FILE SUITE [OPTION...]
  [[ -f $RUNS/$1.csv ]] || handful bench -o "$RUNS/$1.csv" --suite "$2" --runs "$RUNS" \
    --recipe "$RECIPE" --train-on "$DATA" --backbone "$BACKBONE" --episodes "${EPISODES:-600}" \
    ${PRECISION:+--precision "$PRECISION"} "${@:3}"
}

if [[ ${1:-} == --unbounded ]]; then
  piece open_set snatcher-2 snatcher-f snatcher-t snatcher-l feat protonet-pretrained peeler centroids \
    ideal-b handful --against /probability --against /distance --against /nearest-cosine \
    --against snatcher-f --against snatcher-t --against snatcher-l
  piece noise ideal-1-4 handful ideal-b centroids --against ideal-b --against centroids \
    --foreign "${FOREIGN:-cifar_fs@100}"
  echo "The results are $RUNS/open_set.csv and $RUNS/noise.csv."
  exit
fi

status=0
timeout "${PIECE:-8m}" "$0" --unbounded &
trap 'kill $!' INT TERM # timeout has a process group of its own, which Ctrl-C would not reach
wait $! || status=$?
((status == 124)) || exit $status
echo "The time of this piece is up: run it again to go on." >&2
exit 75
