"""Builds the vocabulary of concepts that Handful ships: concrete nouns of WordNet 3.0, and their SigLIP 2 vectors.

    python -m tools.vocabulary /usr/share/wordnet WORK

Debian's package wordnet-base has that folder. The text tower runs on PyTorch, and keeps its results in the folder WORK,
so an interrupted run goes on where it stopped.
"""

import argparse
import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

from handful.encoders import siglip2
from handful.heads import concepts

SIZE = 6 * concepts.WIDTH
RANK = 384
TEMPLATE = "a photo of a {}."
BATCH = 64

# WordNet's lexicographer files, and the share of the vocabulary that each gets
ANIMAL, ARTIFACT, FOOD, NATURAL_OBJECT, PERSON, PLANT, SUBSTANCE, DAMAGE = 5, 6, 13, 17, 18, 20, 27, -1
SHARES = {ARTIFACT: 0.42, ANIMAL: 0.18, PLANT: 0.14, FOOD: 0.13, NATURAL_OBJECT: 0.04, SUBSTANCE: 0.06, DAMAGE: 0.03}
# A root is a word and the number of one of its senses, from 0. All that lies below it is meant too.
DAMAGE_ROOTS = [("plant_disease", 0), ("blemish", 0), ("crack", 0), ("lesion", 0), ("damage", 0), ("scratch", 1)]
HUMAN_ROOTS = [("person", 0), ("hominid", 0), ("people", 0)]
OFFENSIVE_USAGES = [("ethnic_slur", 0), ("disparagement", 0), ("obscenity", 1)]
# WordNet does not mark these, although they are taken for people or give offence, alone or in a name.
UNMARKED = {"ass", "bitch", "butt", "cock", "cracker", "cur", "female", "kaffir", "male", "nude", "pussy", "stripper"}
UNMARKED |= {"adult", "dike", "hottentot", "jewbush", "jewfish", "piccaninny", "squawbush", "squawroot", "young"}
UNMARKED |= {"brothel", "pureblood", "puss"}
COLOURS = {"black", "red", "white"}  # These are harmless as part of a name.


@dataclass(frozen=True)
class Synset:
    """One meaning: its lexicographer file, its words, and the places of related meanings by WordNet's symbol."""

    kind: int
    words: list[str]
    pointers: dict[str, list[str]]


class WordNet:
    def __init__(self, folder: Path) -> None:
        self.synsets = {fields[0]: _synset(fields) for fields in _records(folder / "data.noun")}
        self.senses = {fields[0]: fields[-int(fields[2]) :] for fields in _records(folder / "index.noun")}
        self.uses: Counter[str] = Counter()
        for key, _, count in _records(folder / "cntlist.rev"):
            self.uses[key.partition("%")[0]] += int(count) * (key.partition("%")[2][0] == "1")

    def below(self, roots: list[tuple[str, int]]) -> set[str]:
        found, waiting = set(), [self.senses[word][sense] for word, sense in roots]
        while waiting:
            found.add(place := waiting.pop())
            waiting += [narrower for narrower in self.synsets[place].pointers["~"] if narrower not in found]
        return found

    def unfit_words(self) -> set[str]:
        """Words that are offensive in any sense, and those whose usual sense is a kind of person."""
        usages, human = self.below(OFFENSIVE_USAGES), self.below(HUMAN_ROOTS)

        def is_person(place: str) -> bool:
            return place in human or self.synsets[place].kind == PERSON

        return UNMARKED | {
            word
            for word, senses in self.senses.items()
            if is_person(senses[0]) or any(usages & set(self.synsets[place].pointers[";u"]) for place in senses)
        }


def _records(file: Path) -> Iterator[list[str]]:
    return (line.split() for line in file.read_text().splitlines() if not line.startswith(" "))


def _synset(fields: list[str]) -> Synset:
    end = 4 + 2 * int(fields[3], 16)
    pointers = defaultdict(list)
    for start in range(end + 1, end + 1 + 4 * int(fields[end]), 4):
        pointers[fields[start]].append(fields[start + 1])
    return Synset(int(fields[1]), fields[4:end:2], pointers)


def choose_words(wordnet: WordNet, size: int) -> list[str]:
    """The most familiar words of each kind, ordered so that any leading part has the same shares of the kinds."""
    damage, unfit = wordnet.below(DAMAGE_ROOTS), wordnet.unfit_words()
    kinds: dict[str, int] = {}
    for word, senses in wordnet.senses.items():
        # A word's usual sense must be concrete. A noun that is mostly used otherwise may be so in its second.
        for place in senses[:2]:
            synset = wordnet.synsets[place]
            kind = DAMAGE if place in damage else synset.kind
            is_plain = word in synset.words[:3] and re.fullmatch(r"[a-z]{3,}([_-][a-z]+){0,2}", word)  # not a name
            parts = {word, *re.split("[_-]", word)}
            if kind in SHARES and is_plain and not (parts - COLOURS) & (unfit | {"genus", "family"}):
                kinds.setdefault(word, kind)
    # The tokenizer spells a familiar word with few tokens, and numbers the frequent tokens first.
    numbers = siglip2.BASE.token_numbers([f"a {word.replace('_', ' ')}" for word in kinds])[:, 1:]
    rarities = (
        np.log(np.where(numbers > 1, numbers, 1)).sum(1) / np.array([word.count("_") + 1 for word in kinds]) ** 0.25
    )
    rarity = dict(zip(kinds, rarities - 3 * np.log1p([wordnet.uses[word] for word in kinds]), strict=True))
    places: dict[str, float] = {}
    for kind, share in SHARES.items():
        ranked = sorted((word for word in kinds if kinds[word] == kind), key=rarity.__getitem__)
        places |= {word: rank / share for rank, word in enumerate(ranked)}
    return [word.replace("_", " ") for word in sorted(places, key=places.__getitem__)[:size]]


def text_vectors(words: list[str], work: Path) -> np.ndarray:
    """(words, width) unit vectors."""
    import torch
    from transformers import SiglipTextModel

    known = {word: vector for file in work.glob("*.npz") for word, vector in zip(*np.load(file).values(), strict=True)}
    if lacking := [word for word in words if word not in known]:
        release = siglip2.BASE
        tower = SiglipTextModel.from_pretrained(release.repository, revision=release.commit, dtype=torch.bfloat16)
        numbers = torch.from_numpy(release.token_numbers([TEMPLATE.format(word) for word in lacking]))
        for start in range(0, len(lacking), BATCH):
            with torch.inference_mode():
                vectors = tower(numbers[start : start + BATCH]).pooler_output.float().numpy()
            np.savez(work / f"{len(known)}.npz", words=lacking[start : start + BATCH], vectors=vectors)
            known |= zip(lacking[start : start + BATCH], vectors, strict=True)
    vectors = np.array([known[word] for word in words])
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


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
    arguments.work.mkdir(parents=True, exist_ok=True)
    words = choose_words(WordNet(arguments.wordnet), SIZE)
    axes, codes = compact(text_vectors(words, arguments.work))
    arrays = {"words": np.frombuffer(json.dumps(words).encode(), np.uint8), "axes": axes, "codes": codes}
    save_file(arrays, Path(concepts.__file__).with_name(concepts.VOCABULARY_FILE))


if __name__ == "__main__":
    main()
