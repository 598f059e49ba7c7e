"""A gate as JUnit XML: a test case for each rule and variant."""

from xml.etree import ElementTree

from harness.report.findings import Finding
from harness.report.gate import GateSummary
from harness.report.printable import printable


def junit(gate: GateSummary) -> str:
    findings = (
        [Finding("all", "the gate can run", "error", gate.headline)] if gate.verdict == "error" else gate.findings
    )
    # An inconclusive rule is a failure unless the settings let it pass, so that the file agrees with the exit status.
    tags = {"regressed": "failure", "error": "error", "inconclusive": "failure" if gate.exit_status else "skipped"}
    tags["not_judged"] = "skipped"
    suites = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(suites, "testsuite", name=printable(gate.experiment), tests=str(len(findings)))
    for finding in findings:
        names = {"classname": f"{gate.experiment}.{finding.variant}", "name": finding.rule}
        case = ElementTree.SubElement(suite, "testcase", {key: printable(text) for key, text in names.items()})
        if finding.verdict in tags:
            result = ElementTree.SubElement(
                case, tags[finding.verdict], message=printable(finding.text), type=finding.verdict
            )
        else:
            result = ElementTree.SubElement(case, "system-out")
        result.text = printable(f"{finding.text}\n\n{finding.episode}".strip())
    if gate.what_changed:
        ElementTree.SubElement(suite, "system-out").text = printable("\n".join(gate.what_changed))
    for tag, total in (("failure", "failures"), ("error", "errors"), ("skipped", "skipped")):
        suite.set(total, str(len(suite.findall(f"testcase/{tag}"))))
    ElementTree.indent(suites)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(suites, encoding="unicode")}\n'
