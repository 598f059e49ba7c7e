def messages(context):
    return [{"role": "system", "content": "Be exact."}, {"role": "user", "content": context["vars"]["question"]}]
