"""Every kind of fault in a reply. The words reach the model, so they are part of the cassette format."""

FAULTS = {
    # Around the call
    "fence": "it is inside a code fence",
    "prose_around": "it has text around the call",
    "think_tags": "it has think tags",
    "trailing_junk": "it has stray characters after the call",
    "extra_wrapper": "the call is wrapped in another object or list",
    "call_in_content": "the call is not written the way it was asked for",
    "bold_keywords": "its keywords are decorated or out of place",
    "invented_observation": "it makes up the result of its own call",
    # In the JSON
    "trailing_comma": "it has a trailing comma",
    "missing_comma": "a comma is missing",
    "comment": "it has a comment",
    "python_literal": "it uses quotes or words that JSON does not have",
    "raw_newline": "a string holds a raw line break",
    "bad_escape": "a string holds a bad escape",
    "unescaped_quote": "a string holds an unescaped quote",
    "flag_as_word": "the flag is not true or false",
    # Never repaired
    "bad_json": "it is not valid JSON",
    "truncated": "it is cut off",
    "two_calls": "it holds more than one call",
    "prose_only": "it holds only prose",
    "no_command": "it neither calls a tool nor finishes",
    "empty_reply": "it is empty",
    "too_large": "it is too long or too deeply nested",
    "no_single_choice": "it does not name exactly one of the choices",
    "mixed_reply": "it both calls a tool and finishes",
    # In a call
    "wrong_case": "the tool's name is in the wrong case",
    "decorated_name": "the tool's name is decorated",
    "args_as_string": "the arguments are a string, not an object",
    "bare_value": "the argument is given without its name",
    "args_wrong_shape": "the arguments are not an object of names and values",
    "unknown_tool": "there is no such tool",
    "placeholder": "it repeats a placeholder from the instructions",
    "wrong_arg_name": "an argument has the wrong name",
    "missing_arg": "an argument is missing",
    "bad_arg_value": "an argument has a wrong value",
    # Counted, but no obstacle to a call
    "missing_field": "a required field is missing",
    "stop_word_in_text": "it mentions the stop word without stopping",
}


class Unreadable(Exception):
    def __init__(self, kind: str, detail: str = "") -> None:
        super().__init__(kind)
        self.kind = kind
        self.problem = f"{FAULTS[kind]} ({detail})" if detail else FAULTS[kind]
