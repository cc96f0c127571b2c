"""Minification of Matplotlib's SVG output, which the page embeds once for each figure.

Matplotlib escapes `<` and `>` in text, and the patterns match only tags, so a label is never altered.
"""

import re

_PROLOG = re.compile(rb"<!DOCTYPE[^>]*>|<metadata>.*?</metadata>", re.DOTALL)
_INDENTATION = re.compile(rb">\n\s*<")
_GROUP_TAG = re.compile(rb'</g>|<g(?: id="[\w.]+")?([^>]*)>')
_SHAPE_TAG = re.compile(rb"<(?:path|use|text) [^>]*>")
_COORDINATES = re.compile(rb'\b(?:d|x|y|transform(?=="rotate))="[^"]*"')
_EXCESS_DECIMALS, _INLINE_STYLE = re.compile(rb"(\.\d\d)\d+"), re.compile(rb'style="([^"]*)"')
_ZERO_ROTATION = re.compile(rb' transform="rotate\(-?0 [^)]*\)"')
_TAG, _HASHED_ID = re.compile(rb"<[^>]*>"), re.compile(rb'(?:(?<=id=")|(?<=href="#)|(?<=url\(#))[mp][0-9a-f]{10}\b')


def minify_svg(svg: bytes) -> bytes:
    """Remove metadata and redundant groups, turn inline styles into classes, and shorten ids and coordinates."""
    class_indices: dict[bytes, int] = {}
    id_indices: dict[bytes, int] = {}

    def replace_style(match: re.Match[bytes]) -> bytes:
        return b'class="s%d"' % class_indices.setdefault(match[1], len(class_indices))

    def replace_id(match: re.Match[bytes]) -> bytes:
        return b"i%d" % id_indices.setdefault(match[0], len(id_indices))

    def minify_shape(tag: re.Match[bytes]) -> bytes:
        return _INLINE_STYLE.sub(replace_style, _COORDINATES.sub(_shorten_coordinates, _ZERO_ROTATION.sub(b"", tag[0])))

    svg = _unwrap_groups(_PROLOG.sub(b"", _INDENTATION.sub(b"><", svg)))
    svg = _TAG.sub(lambda tag: _HASHED_ID.sub(replace_id, tag[0]), _SHAPE_TAG.sub(minify_shape, svg))
    css_rules = b"".join(b".s%d{%s}" % (index, style) for style, index in class_indices.items())
    return svg.replace(b"</svg>", b"<style>%s</style></svg>" % css_rules)


def _shorten_coordinates(attribute: re.Match[bytes]) -> bytes:
    return re.sub(rb" ?([MLCQz]) ", rb"\1", b" ".join(_EXCESS_DECIMALS.sub(rb"\1", attribute[0]).split()))


def _unwrap_groups(svg: bytes) -> bytes:
    """Remove the ids of groups, and the tags of each group that has no other attribute."""
    closing_tags: list[bytes] = []

    def replace_tag(tag: re.Match[bytes]) -> bytes:
        if tag[0] == b"</g>":
            return closing_tags.pop()
        if tag[1] == b"/":
            return b""
        if not tag[1].endswith(b"/"):
            closing_tags.append(b"</g>" if tag[1] else b"")
        return b"<g%s>" % tag[1] if tag[1] else b""

    return _GROUP_TAG.sub(replace_tag, svg)
