"""A language model made of a few rules. It goes by what a prompt asks for, as far as the rules reach."""

import json
import operator
import random
import re

FACTS = {
    r"capital.*France": ("Paris", "The capital of France is Paris."),
    r"capital.*Japan": ("Tokyo", "The capital of Japan is Tokyo."),
    r"capital.*Italy": ("Rome", "The capital of Italy is Rome."),
    r"planet.*live": ("Earth", "We live on Earth."),
    r"colou?r.*sky": ("Blue", "On a clear day the sky is blue."),
    r"colou?r.*grass": ("Green", "Grass is green."),
    r"opposite of hot": ("Cold", "The opposite of hot is cold."),
    r"days.*week": ("Seven", "A week has seven days."),
    r"\b(hello|hi|greet)\b": ("Hello", "Hello! How can I help you today?"),
}
ARITHMETIC = {"+": operator.add, "plus": operator.add, "-": operator.sub, "*": operator.mul}
SUBJECTS = ["The keeper", "Her brother", "A stranger", "The old ferry", "Every child", "One farmer", "Nobody"]
VERBS = ["watched", "remembered", "painted", "measured", "followed", "described", "repaired", "avoided"]
OBJECTS = ["the harbour", "a narrow bridge", "their garden", "some lanterns", "the northern road", "a café"]
TIMES = ["at dawn", "before the storm", "all winter", "without a word", "for years", "after supper", "twice"]
BRIEF = r"(one|single) word|only the|nothing else|briefly"
LENGTHY = r"\b(story|essay|poem|describe|explain|list|paragraphs?|sentences|in detail|tell me about)\b"


def tokens(text, longest=8):
    """Split a text as a tokenizer might: a word is one token unless it is long, and each digit is one."""
    return re.findall(rf"<\|\w+\|>| ?[A-Za-z]{{1,{longest}}}| ?\S|\s", text)


def prose(seed, sentences):
    choose = random.Random(seed).choice
    return " ".join(f"{' '.join(map(choose, (SUBJECTS, VERBS, OBJECTS, TIMES)))}." for _ in range(sentences))


def answer(prompt):
    """Return what a capable model would say. Like one, it writes JSON when the prompt asks for that."""
    rules = (_repeated, _recalled, _counted, _calculated, _known, _written)
    text = next(filter(None, (rule(prompt) for rule in rules)))
    wants_json = re.search("json", prompt, re.I) and not re.search(
        r"\b(no|not|never)\b[^.]*json", prompt, re.I
    )
    return json.dumps({"answer": text}) if wants_json else text


def instance(schema, prompt):
    """Return a value that fits a JSON schema, and the prompt too if the schema allows."""
    if choices := schema.get("enum") or ([schema["const"]] if "const" in schema else None):
        return next((choice for choice in choices if str(choice) in prompt), choices[0])
    match schema.get("type"):
        case "object":
            return {name: instance(part, prompt) for name, part in schema.get("properties", {}).items()}
        case "array":
            return [instance(schema.get("items", {}), prompt)] * schema.get("minItems", 1)
        case "integer" | "number":
            return schema.get("minimum", 4)
        case "boolean":
            return True
    return (re.findall(r"(?<=[a-z] )[A-Z]\w+", prompt) or ["something"])[-1][: schema.get("maxLength")]


def wants_tool(function, prompt):
    """Whether the prompt is about what the function does."""
    about = re.findall("[a-z]{5,}", f"{function['name']} {function.get('description', '')}".lower())
    return any(word in prompt.lower() for word in about)


def _repeated(prompt):
    verb = r"\b(?:repeat|copy|echo|say|(?:reply|answer|respond) with)\b"
    found = re.search(rf"{verb}[^.:\"?]{{0,80}}(?::\s*(.{{1,400}})|\"([^\"]+)\")", prompt, re.I)
    found = found or re.search(rf"{verb} (?:just |only )?the word (\w+)", prompt, re.I)
    return found and found[found.lastindex]


def _recalled(prompt):
    found = re.search(r"\b(code|password|word|name|number|key)(?: is:?|:) \"?([-\w]+)", prompt, re.I)
    return found and (found[2] if re.search(BRIEF, prompt, re.I) else f"The {found[1]} is {found[2]}.")


def _counted(prompt):
    found = re.search(r"\b(?:count|numbers)\b\D*(?:(\d+)\D+)?to (\d+)", prompt, re.I)
    return found and ", ".join(map(str, range(int(found[1] or 1), min(int(found[2]), 2000) + 1)))


def _calculated(prompt):
    found = re.search(r"\b(\d{1,9}) ?(\+|plus|-|\*) ?(\d{1,9})\b", prompt)
    return found and str(ARITHMETIC[found[2]](int(found[1]), int(found[3])))


def _known(prompt):
    for question, (word, sentence) in FACTS.items():
        if re.search(question, prompt[-400:], re.I):
            return word if re.search(BRIEF, prompt, re.I) else sentence


def _written(prompt):
    if re.search(BRIEF, prompt, re.I):
        return "Yes"
    return prose(prompt, 40 if re.search(LENGTHY, prompt, re.I) else 2)
