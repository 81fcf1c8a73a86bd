import re

from handful.heads.concepts import vocabulary
from tools.vocabulary import ANIMAL, ARTIFACT, BARRED_FILE, SUBSTANCE, ranked_nouns


def test_a_word_takes_its_best_place_among_the_kinds_that_it_has_a_sense_of():
    """A place is a rank over the kind's share: 1 / 0.21 for the raccoon as an animal, and 1 / 0.04 as a fur."""
    nouns = {"dog": {ANIMAL: 1.0}, "steel": {SUBSTANCE: 1.0}, "raccoon": {SUBSTANCE: 0.7, ANIMAL: 0.3}}
    nouns |= {"unau": {ANIMAL: 1.0}, "cup": {ARTIFACT: 1.0}, "hob": {ARTIFACT: 1.0}}
    familiarity = {"dog": -8, "steel": -9, "raccoon": -14, "unau": -25, "cup": -9, "hob": -20}
    assert ranked_nouns(nouns, familiarity) == ["cup", "dog", "steel", "hob", "raccoon", "unau"]


def test_the_shipped_vocabulary_was_built_with_the_list_of_barred_words():
    barred = {word.replace("_", " ") for word in re.sub("#.*", "", BARRED_FILE.read_text()).split()}
    assert "gas chamber" in barred
    assert not barred & {part for word in vocabulary().words for part in (word, *re.split("[ -]", word))}
