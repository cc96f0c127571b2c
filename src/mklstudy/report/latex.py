"""Escaping of text for LaTeX. The result compiles with pdfLaTeX, XeLaTeX and LuaLaTeX, and needs no package."""

import re
import unicodedata
from itertools import groupby

_GREEK_COMMANDS = (
    "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi pi rho varsigma sigma tau upsilon phi "
    "chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
)
_MATH_COMMANDS = {
    **dict(zip("αβγδεζηθικλμνξπρςστυφχψωΓΔΘΛΞΠΣΥΦΨΩ", _GREEK_COMMANDS.split(), strict=True)),
    **{"≈": "approx", "≠": "neq", "×": "times", "±": "pm", "≥": "geq", "≤": "leq", "∞": "infty", "·": "cdot"},
    **{"→": "rightarrow", "←": "leftarrow", "↑": "uparrow", "↓": "downarrow", "√": "surd", "µ": "mu", "′": "prime"},
}
_ESCAPES = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},  # After \\, they would be read as its arguments.
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "`": r"\textasciigrave{}", '"': r"\texttt{\char34}"},
    **{"–": "--", "—": "---", "−": "$-$"},
    **{character: f"$\\{command}$" for character, command in _MATH_COMMANDS.items()},
    **{character: rf"\textsuperscript{{{digit}}}" for digit, character in enumerate("⁰¹²³⁴⁵⁶⁷⁸⁹")},
    **{character: rf"\textsubscript{{{digit}}}" for digit, character in enumerate("₀₁₂₃₄₅₆₇₈₉")},
}
# What pdfLaTeX's default font encoding has, besides ASCII and the accented letters up to `_LAST_ACCENTED_LETTER`.
_SUPPORTED_SYMBOLS = "ßæÆœŒøØłŁı¡¿§¶©®°£€‰†‡•…‘’“”½¼¾÷"
_LAST_ACCENTED_LETTER, _OGONEK = "ž", "\N{COMBINING OGONEK}"
_DASH_LIGATURE = re.compile("-(?=[-–—])")
_TRANSLATION_TABLE = str.maketrans(_ESCAPES)


def escape_latex(text: str) -> str:
    """Return LaTeX that prints `text` on one line.

    pdfLaTeX prints the code point of a character that its fonts lack, and the Unicode engines print the character.
    """
    text = "".join(filter(str.isprintable, " ".join(unicodedata.normalize("NFC", text).split())))
    parts = []
    for is_supported, characters in groupby(text, _is_supported):
        run = "".join(characters)
        if is_supported:
            segments = _DASH_LIGATURE.split(run)
            parts.append("-{}".join(segment.translate(_TRANSLATION_TABLE) for segment in segments))
        else:
            code_points = " ".join(f"U+{ord(character):04X}" for character in run)
            parts.append(rf"\ifdefined\Umathcode{{{run}}}\else{{[{code_points}]}}\fi{{}}")
    return "".join(parts)


def _is_supported(character: str) -> bool:
    if character.isascii() or character in _ESCAPES or character in _SUPPORTED_SYMBOLS:
        return True
    letter, *accents = list(unicodedata.normalize("NFD", character))
    return character <= _LAST_ACCENTED_LETTER and letter.isascii() and _OGONEK not in accents
