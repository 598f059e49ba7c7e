def has_digit(output, context):
    return any(each.isdigit() for each in output)


def wanted(output, context):
    return context["vars"]["city"].lower()


def get_transform(output, context):
    return str(output).upper()
