"""Builds the vocabulary of concepts that Handful ships: concrete nouns of WordNet 3.0, and their SigLIP 2 vectors.

    python -m tools.vocabulary /usr/share/wordnet WORK

Debian's package wordnet-base has that folder. WordNet does not say which of its nouns are familiar, so a small language
model ranks them by how likely each is in a caption. Nor does it know what a word means in a caption, where a printer is
a machine and a painter is not, so SigLIP 2's own vectors decide which words mean people. Both networks run on PyTorch.
Their results are kept in the folder WORK, so an interrupted run goes on where it stopped.
"""

import argparse
import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.numpy import save_file
from sklearn.linear_model import LogisticRegression
from transformers import AutoModelForCausalLM, AutoTokenizer, SiglipTextModel

from handful.encoders import siglip2
from handful.files import replacing
from handful.heads import concepts
from handful.heads.spaces import unit

SIZE = 12 * concepts.WIDTH
RANK = 384
TEMPLATE = "a photo of a {}."
LANGUAGE_MODEL, CAPTION = "distilbert/distilgpt2", "Photo of the"
BATCH = 64

# WordNet's lexicographer files, and the share of the vocabulary that each gets. There are few words for damage.
ANIMAL, ARTIFACT, FOOD, NATURAL_OBJECT, PERSON, PLANT, SUBSTANCE, DAMAGE = 5, 6, 13, 17, 18, 20, 27, -1
SHARES = {ARTIFACT: 0.42, ANIMAL: 0.21, PLANT: 0.14, FOOD: 0.13, NATURAL_OBJECT: 0.04, SUBSTANCE: 0.04, DAMAGE: 0.02}
# A root is a word and the number of one of its senses, from 0. All that lies below it is meant too.
DAMAGE_ROOTS = [("plant_disease", 0), ("blemish", 0), ("crack", 0), ("lesion", 0), ("damage", 0), ("scratch", 1)]
# These have no look of their own.
UNSEEN_ROOTS = [("drug", 0), ("microorganism", 0), ("organic_compound", 0), ("particle", 1)]
HUMAN_ROOTS = [("person", 0), ("hominid", 0), ("people", 0)]
SLUR_USAGES, OBSCENE_USAGES = [("ethnic_slur", 0), ("disparagement", 0)], [("obscenity", 1)]
BARRED_FILE = Path(__file__).with_name("barred_words.txt")
COLOURS = {"black", "red", "white"}  # These are harmless as part of a name.

USUAL_SENSES = 3  # an obscene sense after these, as "screw" has, does not bar a word
OFTEN = 5  # uses in the texts that WordNet's makers tagged
LEAST_CONCRETE = 0.1  # the share of a noun's uses that must be concrete
PEOPLE_LEARNED, THINGS_LEARNED = 256, 2400  # familiar words of both sorts, which teach a regression to tell them apart
PEOPLE_FIT = 10.0  # the inverse of that regression's penalty
SPARE = 640  # further words, which take the places of those that turn out to mean people
# The highest chance that a word of the vocabulary means a person; and the same if that is its usual sense in WordNet
MOST_PERSONAL, MOST_IF_USUAL = 0.4, 0.07


@dataclass(frozen=True)
class Synset:
    """One meaning: its lexicographer file, its words, and the places of related meanings by WordNet's symbol."""

    kind: int
    words: list[str]
    pointers: dict[str, list[str]]


class WordNet:
    """The nouns' senses, the usual one first, and how often each was met in the texts that WordNet's makers tagged."""

    def __init__(self, folder: Path) -> None:
        self.synsets = {fields[0]: _synset(fields) for fields in _records(folder / "data.noun")}
        self.senses = {fields[0]: fields[-int(fields[2]) :] for fields in _records(folder / "index.noun")}
        self.uses: Counter[tuple[str, int]] = Counter()
        for key, sense, count in _records(folder / "cntlist.rev"):
            word, _, code = key.partition("%")
            self.uses[word, int(sense) - 1] += int(count) * code.startswith("1")  # 1 stands for a noun.
        kinds = {place: synset.kind for place, synset in self.synsets.items()}
        kinds |= dict.fromkeys(self.below(DAMAGE_ROOTS), DAMAGE)
        self.human = self.below(HUMAN_ROOTS) | {place for place, kind in kinds.items() if kind == PERSON}
        unseen = self.below(UNSEEN_ROOTS)
        self.visible = {place: kind for place, kind in kinds.items() if kind in SHARES and place not in unseen}

    def below(self, roots: list[tuple[str, int]]) -> set[str]:
        found, waiting = set(), [self.senses[word][sense] for word, sense in roots]
        while waiting:
            found.add(place := waiting.pop())
            waiting += [narrower for narrower in self.synsets[place].pointers["~"] if narrower not in found]
        return found

    def offensive_words(self) -> set[str]:
        slurs, obscene = (
            {place for place, synset in self.synsets.items() if usages.intersection(synset.pointers[";u"])}
            for usages in map(self.below, (SLUR_USAGES, OBSCENE_USAGES))
        )
        return {
            word
            for word, senses in self.senses.items()
            if slurs.intersection(senses) or obscene.intersection(senses[:USUAL_SENSES])
        }

    def words_for_people(self) -> list[str]:
        """The words that mean nothing else, or often do mean people, the most used first."""
        words = [
            word
            for word, senses in self.senses.items()
            if self.human.issuperset(senses) or (senses[0] in self.human and self.uses[word, 0] >= OFTEN)
        ]
        return sorted(words, key=lambda word: -self.uses[word, 0])

    def shares_by_kind(self, word: str) -> dict[int, float]:
        """The share of a noun's uses that mean each kind of visible thing. Its senses for people are not counted."""
        uses = {
            place: self.uses[word, number] + 1 / (number + 1)
            for number, place in enumerate(self.senses[word])
            if place not in self.human
        }
        shares: dict[int, float] = defaultdict(float)
        for place, count in uses.items():
            # A proper name has a capital there, and a meaning's later words are seldom used for it.
            if place in self.visible and word in self.synsets[place].words[:3]:
                shares[self.visible[place]] += count / sum(uses.values())
        return shares


def _records(file: Path) -> Iterator[list[str]]:
    return (line.split() for line in file.read_text().splitlines() if not line.startswith(" "))


def _synset(fields: list[str]) -> Synset:
    end = 4 + 2 * int(fields[3], 16)
    pointers = defaultdict(list)
    for start in range(end + 1, end + 1 + 4 * int(fields[end]), 4):
        pointers[fields[start]].append(fields[start + 1])
    return Synset(int(fields[1]), fields[4:end:2], pointers)


def concrete_nouns(wordnet: WordNet) -> dict[str, dict[int, float]]:
    """Each inoffensive concrete noun or short phrase, and its `shares_by_kind`."""
    barred = re.sub("#.*", "", BARRED_FILE.read_text()).split()
    unfit = wordnet.offensive_words() | {*wordnet.words_for_people(), *barred, "genus", "family"}

    def is_fit(word: str) -> bool:
        parts = {word, *re.split("[_-]", word)} - COLOURS
        return bool(re.fullmatch(r"[a-z]{3,}([_-][a-z]+){0,2}", word)) and not parts & unfit

    shares = {word.replace("_", " "): wordnet.shares_by_kind(word) for word in wordnet.senses if is_fit(word)}
    return {word: by_kind for word, by_kind in shares.items() if sum(by_kind.values()) >= LEAST_CONCRETE}


def kept_in(folder: Path, work_out: Callable[[list[str]], np.ndarray], words: list[str]) -> np.ndarray:
    """A row for each word. Only those that the folder lacks are worked out, a batch at a time."""
    folder.mkdir(parents=True, exist_ok=True)
    known = {word: row for file in folder.glob("*.npz") for word, row in zip(*np.load(file).values(), strict=True)}
    lacking = [word for word in dict.fromkeys(words) if word not in known]
    for start in range(0, len(lacking), BATCH):
        rows = work_out(batch := lacking[start : start + BATCH])
        with replacing(folder / f"{len(known)}.npz") as file:
            np.savez(file, words=batch, rows=rows)
        known |= zip(batch, rows, strict=True)
    return np.array([known[word] for word in words])


@cache
def _caption_tokenizer() -> Any:
    return AutoTokenizer.from_pretrained(LANGUAGE_MODEL, pad_token="<|endoftext|>")


@cache
def _language_model() -> Any:
    return AutoModelForCausalLM.from_pretrained(LANGUAGE_MODEL, dtype=torch.bfloat16)


@torch.inference_mode()
def familiarities(words: list[str]) -> np.ndarray:
    """(words,) the log chance that a caption ends with each."""
    tokens = _caption_tokenizer()([f"{CAPTION} {word}." for word in words], padding=True, return_tensors="pt")
    start = len(_caption_tokenizer()(CAPTION).input_ids)
    endings, counted = tokens.input_ids[:, start:], tokens.attention_mask[:, start:]
    logits = _language_model()(tokens.input_ids[:, :-1], logits_to_keep=endings.shape[1]).logits
    return np.asarray((logits.float().log_softmax(-1).gather(-1, endings[..., None])[..., 0] * counted).sum(1))


@cache
def _text_tower() -> Any:
    return SiglipTextModel.from_pretrained(siglip2.BASE.repository, revision=siglip2.BASE.commit, dtype=torch.bfloat16)


def text_vectors(words: list[str], work: Path) -> np.ndarray:
    """(words, width) unit vectors."""
    numbers = dict(zip(words, siglip2.BASE.token_numbers([TEMPLATE.format(word) for word in words]), strict=True))

    @torch.inference_mode()
    def embedded(batch: list[str]) -> np.ndarray:
        tokens = torch.from_numpy(np.array([numbers[word] for word in batch]))
        return np.asarray(_text_tower()(tokens).pooler_output.float())

    return np.asarray(unit(kept_in(work / "text", embedded, words)))


def ranked_nouns(nouns: dict[str, dict[int, float]], familiarity: dict[str, float]) -> list[str]:
    """The most familiar of each kind first, ordered so that any leading part has about the `SHARES` of the kinds.

    A word competes in every kind that it has a sense of: a raccoon is an animal, although WordNet lists its fur first.
    """
    places: dict[str, float] = {}
    for kind, share in SHARES.items():
        scores = {word: familiarity[word] + np.log(by_kind[kind]) for word, by_kind in nouns.items() if kind in by_kind}
        for rank, word in enumerate(sorted(scores, key=scores.__getitem__, reverse=True)):
            places[word] = min(rank / share, places.get(word, np.inf))
    return sorted(places, key=places.__getitem__)


def without_people(wordnet: WordNet, words: list[str], work: Path) -> list[str]:
    """The words whose text vectors are not like those of words for people. The most familiar must come first."""
    is_human = {word: [place in wordnet.human for place in wordnet.senses[word.replace(" ", "_")]] for word in words}
    things = [word for word in words if word.isalpha() and not any(is_human[word])][:THINGS_LEARNED]
    people = [word for word in wordnet.words_for_people() if word.isalpha()][:PEOPLE_LEARNED]
    examples = text_vectors(things + people, work)
    centre, is_person = examples.mean(0), np.arange(len(examples)) >= len(things)
    regression = LogisticRegression(C=PEOPLE_FIT, class_weight="balanced").fit(unit(examples - centre), is_person)
    chances = dict(zip(words, regression.predict_proba(unit(text_vectors(words, work) - centre))[:, 1], strict=True))
    return [word for word in words if chances[word] <= (MOST_IF_USUAL if is_human[word][0] else MOST_PERSONAL)]


def choose_words(wordnet: WordNet, work: Path) -> list[str]:
    nouns = concrete_nouns(wordnet)
    words = sorted(nouns, key=lambda word: len(_caption_tokenizer().tokenize(f" {word}")))  # This saves padding.
    familiarity = dict(zip(words, kept_in(work / "familiarity", familiarities, words), strict=True))
    ranked = ranked_nouns(nouns, familiarity)[: SIZE + SPARE]
    return [concepts.PERSON, *without_people(wordnet, ranked, work)][:SIZE]


def compact(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The `axes` and `codes` of a `Vocabulary`, by principal components. A softmax does not notice the common mean."""
    centred = vectors - vectors.mean(0)
    axes = np.linalg.svd(centred, full_matrices=False)[2][:RANK]  # (rank, width)
    coordinates = axes @ centred.T
    steps = np.abs(coordinates).max(1, keepdims=True) / 127
    return np.ascontiguousarray((axes * steps).T, np.float32), np.rint(coordinates / steps).astype(np.int8)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("wordnet", type=Path)
    parser.add_argument("work", type=Path)
    arguments = parser.parse_args()
    words = choose_words(WordNet(arguments.wordnet), arguments.work)
    axes, codes = compact(text_vectors(words, arguments.work))
    arrays = {"words": np.frombuffer(json.dumps(words).encode(), np.uint8), "axes": axes, "codes": codes}
    save_file(arrays, Path(concepts.__file__).with_name(concepts.VOCABULARY_FILE))


if __name__ == "__main__":
    main()
