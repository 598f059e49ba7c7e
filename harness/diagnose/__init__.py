"""Why a variant fails, whether an edit helps, and which part of a change did the harm."""
