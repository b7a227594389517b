"""From a CPU's name, as LIKWID and PAPI print it, to its table.

Only names that stand for one microarchitecture are here. For any other, the user gives --table.
"""

import re

# The first match wins. Names are compared in lower case, without (R), (TM), CPU and processor.
_PATTERNS = {
    # LIKWID's "CPU type".
    r"cascade ?lake": "cascadelake",
    r"skylake sp": "skylakesp",
    r"(sky|kaby|coffee|comet) ?lake": "skylake",
    r"ice ?lake sp": "icelakesp",
    r"ice ?lake": "icelake",
    r"tiger ?lake": "tigerlake",
    r"rocket ?lake": "rocketlake",
    r"sapphire ?rapids": "sapphirerapids",
    r"emerald ?rapids": "emeraldrapids",
    r"granite ?rapids": "graniterapids",
    r"sierra ?forr?est": "sierraforest",
    r"broadwell": "broadwell",
    r"haswell": "haswell",
    r"ivy ?bridge": "ivybridge",
    r"sandy ?bridge": "sandybridge",
    r"westmere": "westmere",
    r"nehalem|bloomfield|lynnfield": "nehalem",
    r"core ?2 ": "core2",
    r"knights landing": "knightslanding",
    r"knights mill": "knightsmill",
    r"\(zen\+?\)": "zen1",
    r"\bzen ?([1-5])c?\b": r"zen\1",
    r"amd k10": "k10",
    r"amd k8|opteron (single|dual) core|athlon64": "k8",
    r"a64fx": "a64fx",
    r"neoverse[ -]?([nv][1-3])": r"neoverse\1",
    r"graviton ?3": "neoversev1",
    r"graviton ?4|nvidia grace": "neoversev2",
    r"power ?(8|9|10)(?!\d)": r"power\1",
    # Model names. A Xeon's second digit is its generation, and an EPYC's last.
    r"xeon (platinum|gold|silver|bronze) \d1\d\d": "skylakesp",
    r"xeon (platinum|gold|silver|bronze) \d2\d\d": "cascadelake",
    r"xeon (platinum|gold) \d3\d\dh": "cooperlake",
    r"xeon (platinum|gold|silver) \d3\d\d": "icelakesp",
    r"xeon (platinum|gold|silver|bronze|max) \d4\d\d": "sapphirerapids",
    r"xeon (platinum|gold) \d5\d\d": "emeraldrapids",
    r"xeon 6\d{3}p": "graniterapids",
    r"xeon 67\d\de": "sierraforest",
    r"xeon e[357]-\d{4}\w? ?v4": "broadwell",
    r"xeon e[357]-\d{4}\w? ?v3": "haswell",
    r"xeon e[357]-\d{4}\w? ?v2": "ivybridge",
    r"xeon e5-\d{4}\w? 0": "sandybridge",
    r"xeon phi 72\d0": "knightslanding",
    r"core i[357]-2\d{3}(?!\d)": "sandybridge",
    r"core i[357]-3[1-7]\d\d(?!\d)": "ivybridge",
    r"core i[357]-4[0-7]\d\d(?!\d)": "haswell",
    r"core i[3579]-(6[1-7]|7[1-7]|8[2-9]|9\d|10[1-9])\d\d(?![\dx])": "skylake",
    r"core i[357]-10\d\dg": "icelake",
    r"core i[3579]-11(\d\dg|\d{3}h)": "tigerlake",
    r"core i[579]-11\d{3}(k?f?|t)\b": "rocketlake",
    r"12th gen intel core": "alderlake",
    r"13th gen intel core": "raptorlake",
    r"epyc 7[\dfh]\d([1-3])": r"zen\1",
    r"epyc 7a53": "zen3",
    r"epyc [489]\d\d([45])": r"zen\1",
    r"mi300a": "zen4",
}


def table_for(description: str) -> str | None:
    name = re.sub(r"\((r|tm)\)|\bcpu\b|\bprocessor\b", " ", description.lower())
    name = " ".join(name.split()) + " "
    for pattern, table in _PATTERNS.items():
        if found := re.search(pattern, name):
            return found.expand(table)
    return None
