"""Turns text into what the full-text index holds, and a question into terms to look up.

SQLite's tokenizer folds case and accents, and stems. It only needs help with scripts that use no spaces.
"""

import re
import unicodedata

MAX_QUERY_TERMS = 32
# A long turn states its question at one end or the other.
_QUERY_END_CHARS = 1000
_MAX_TERM_CHARS = 80

# Thai, Lao, Myanmar, Khmer, kana, Han and Hangul.
_UNSPACED = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff"
    "\U00020000-\U0003134f]+"
)
# Python's \w leaves out combining marks, which Indic scripts write inside words.
_LETTERS = r"[\w\u0300-\u036f\u0900-\u0dff\u0e00-\u0eff]+"
_TERM = re.compile(rf"{_LETTERS}(?:(?:[-./]|::){_LETTERS})*")
_JOINER = re.compile(r"[-./:_]+")
_STOP_WORDS = frozenset(
    """a about after again all also am an and any are as at be because been before being both but by can could
    d did do does doing don down during each for from had has have having he her here hers him his how i if
    in into is it its just kind ll m many me might more most much my no nor not of off on once only or other
    our out over own please re s same she should so some such t tell than that the their them then there
    these they this those through to too type under up us ve very was we were what when where which while
    who whom whose why will with would you your""".split()
)
# The stemmer cannot get from "what did I buy?" to "I bought".
_PAST_FORMS = dict(
    pair.split(":")
    for pair in """become:became begin:began break:broke bring:brought build:built buy:bought catch:caught
    choose:chose draw:drew drink:drank drive:drove eat:ate fall:fell feel:felt find:found fly:flew forget:forgot
    get:got give:gave go:went grow:grew hear:heard hold:held keep:kept know:knew lead:led leave:left lose:lost
    make:made meet:met pay:paid ride:rode run:ran say:said see:saw sell:sold send:sent sing:sang sleep:slept
    speak:spoke spend:spent take:took teach:taught think:thought throw:threw wear:wore win:won write:wrote""".split()
)


def index_text(text: str) -> str:
    """Stored indexes depend on this: a change needs a migration that rebuilds them."""
    if text.isascii():
        return text
    return _UNSPACED.sub(_indexed_run, unicodedata.normalize("NFKC", text))


def recall_terms(text: str) -> list[str]:
    """A bounded list of telling words. An identifier counts both whole and in parts."""
    head, tail = text[:_QUERY_END_CHARS], text[_QUERY_END_CHARS:][-_QUERY_END_CHARS:]
    found = (part for term in _terms(f"{head}\n{tail}") for part in (term, *_JOINER.split(term)))
    terms = [term for term in dict.fromkeys(found) if term and term not in _STOP_WORDS]
    if len(terms) <= MAX_QUERY_TERMS:
        past_forms = (_PAST_FORMS[term] for term in terms if term in _PAST_FORMS)
        return list(dict.fromkeys([*terms, *past_forms]))[:MAX_QUERY_TERMS]
    edge = MAX_QUERY_TERMS * 3 // 8
    # Between the ends, identifiers and long words are the likeliest to be rare.
    middle = sorted(terms[edge:-edge], key=lambda term: (term.isalpha(), -len(term)))
    return [*terms[:edge], *middle[: MAX_QUERY_TERMS - 2 * edge], *terms[-edge:]]


def query_terms(query: str) -> list[str]:
    """What a search must find. Common words count only when there is nothing else."""
    terms = _terms(query[: 2 * _QUERY_END_CHARS])
    return ([term for term in terms if term not in _STOP_WORDS] or terms)[:MAX_QUERY_TERMS]


def _terms(text: str) -> list[str]:
    spaced = _UNSPACED.sub(lambda run: f" {_pairs(run[0]) or run[0]} ", unicodedata.normalize("NFKC", text))
    found = (term[:_MAX_TERM_CHARS] for term in _TERM.findall(spaced.lower()))
    return list(dict.fromkeys(term for term in found if term.strip("_")))


def is_lone_character(term: str) -> bool:
    """The index holds such a character only as the start of a pair, or the end of a run."""
    return len(term) == 1 and _UNSPACED.match(term) is not None


def _indexed_run(run: re.Match[str]) -> str:
    return f" {_pairs(run[0])} {run[0][-1]} "


def _pairs(run: str) -> str:
    return " ".join([run[i : i + 2] for i in range(len(run) - 1)])
