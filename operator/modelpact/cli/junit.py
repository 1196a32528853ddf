"""Reports as JUnit XML: a suite for each resource, and a case for each check and for the verdict."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from modelpact.api.status import Result, Verdict, Violation
from modelpact.cli.output import NamedReport, printable

_COUNTED = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def as_junit(results: Sequence[NamedReport]) -> str:
    """Return the results as one JUnit document."""
    root = Element("testsuites", name="modelpact")
    root.extend([_suite(result) for result in results])
    for element in (root, *root):
        element.attrib |= {name: str(len(element.findall(f".//{tag}"))) for name, tag in _COUNTED.items()}
    indent(root)
    return str(tostring(root, "UTF-8", xml_declaration=True), "utf-8")


def _suite(result: NamedReport) -> Element:
    name, report = printable(result.name), result.report
    suite = Element("testsuite", name=name)
    for check in report.checks:
        case = SubElement(suite, "testcase", classname=name, name=check.name)
        message = printable(check.message)
        if check.result is Result.FAILED and report.errors:
            SubElement(case, "failure", message=message)
        elif check.result is Result.PASSED:
            SubElement(case, "system-out").text = message
        else:
            outcome = "Failed, and waived" if check.result is Result.FAILED else check.result
            SubElement(case, "skipped", message=f"{outcome}: {message}")
    case = SubElement(suite, "testcase", classname=name, name="Verdict")
    details = "\n".join(_line(result, violation) for violation in report.violations)
    if report.verdict is Verdict.FAIL:
        first = report.errors[0]
        SubElement(case, "failure", type=first.code, message=printable(first.message)).text = details
    elif report.verdict is Verdict.INCONCLUSIVE:
        why = printable(report.errors[0].message) if report.errors else "the model could not be checked"
        SubElement(case, "error", type=str(report.verdict), message=why).text = details or None
    else:
        SubElement(case, "system-out").text = details
    return suite


def _line(result: NamedReport, violation: Violation) -> str:
    place = f"{location}: " if (location := result.locate(violation)) else ""
    text = f"{violation.severity} {violation.code}: {violation.message}. Fix: {violation.fix}"
    return printable(place + text)
