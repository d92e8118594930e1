// A manifest holds both dependencies, which work may change, and scripts and tool settings, which are part of the check.
import path from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { parse, type ParseError } from 'jsonc-parser';
import { z } from 'zod';

/** `after` with the check parts of `before`, or `before` if they cannot be told apart. Undefined if they are the same. */
type Restore = (before: string, after: string) => string | undefined;

const PACKAGE_KEYS = `scripts config workspaces wireit nx jest jest-junit mocha ava tap vitest jasmine c8 nyc babel tsd
  eslintConfig eslintIgnore prettier xo standard stylelint typeCoverage size-limit lint-staged commitlint`.split(/\s+/);
const PYTHON_PACKAGING =
  /^tool\.(poetry|uv|setuptools(_scm)?|flit|maturin|scikit-build|pdm(?!\.scripts)|hatch(?!\.envs))(\.|$)/;
/** A quoted word in brackets is more likely the last line of a nested array. */
const SECTION_HEADER = /^[ \t]*\[\[?[ \t]*((?:[A-Za-z]|["']tool["'])[^\],\n]*)\]\]?[ \t]*(?:[#;].*)?\r?$/;

const gradle = byPattern(
  /^([ \t]*)(?:test|check|checkstyle|spotless|sourceSets|tasks|gradle\.)\b(?:.*\{[ \t\r]*\n[^]*?^\1\}|.*)/gm,
);
const deno = byKeys(['tasks', 'test', 'lint', 'fmt', 'compilerOptions', 'exclude']);

const MANIFESTS = new Map<string, Restore>([
  ['package.json', byKeys(PACKAGE_KEYS)],
  ['pnpm-workspace.yaml', byPattern(/^packages:.*(?:\n[ \t#-].*)*/gm)],
  ['composer.json', byKeys(['scripts'])],
  ['deno.json', deno],
  ['deno.jsonc', deno],
  ['pyproject.toml', bySections((name) => /^(tool(\.|$)|$)|\.pytest11$/.test(name) && !PYTHON_PACKAGING.test(name))],
  ['setup.cfg', bySections((name) => !/^(metadata|options|bdist|sdist|egg_info)/.test(name))],
  [
    'Cargo.toml',
    byPattern(
      /^\[\[?(?:test|(?:workspace\.)?lints|profile\.test)\b.*(?:\n(?!\[).*)*|^(?:autotests|test|doctest|harness) *=.*/gm,
    ),
  ],
  ['pom.xml', byPattern(/<(build|profiles|modules|skip\w*|test|maven\.test[\w.]*|[\w.-]+\.skip)>[^]*?<\/\1>/g)],
  [
    'CMakeLists.txt',
    byPattern(/\b(?:add_test|enable_testing|set_tests_properties|add_subdirectory(?=\s*\(\s*tests?\b))\s*\([^)]*\)/gi),
  ],
  ['build.gradle', gradle],
  ['build.gradle.kts', gradle],
]);

export const manifestRestorer = (file: string): Restore | undefined => MANIFESTS.get(path.basename(file));

export function jsonObjectIn(text: string): Record<string, unknown> | undefined {
  const errors: ParseError[] = [];
  const value: unknown = parse(text.replace(/^\uFEFF/, '') || '{}', errors, { allowTrailingComma: true });
  return errors.length > 0 ? undefined : z.record(z.string(), z.unknown()).safeParse(value).data;
}

function byKeys(keys: readonly string[]): Restore {
  return (before, after) => {
    const [old, now] = [jsonObjectIn(before), jsonObjectIn(after)];
    // No check could pass with a broken manifest, so mending it must be allowed.
    if (!old) return undefined;
    if (!now) return before;
    if (keys.every((key) => isDeepStrictEqual(old[key], now[key]))) return undefined;
    return `${JSON.stringify({ ...now, ...Object.fromEntries(keys.map((key) => [key, old[key]])) }, null, 2)}\n`;
  };
}

/** For TOML and INI. What comes before the first header is the section without a name, and has to stay first. */
function bySections(isOfCheck: (name: string) => boolean): Restore {
  const partsOf = (text: string): { check: string[]; rest: string[] } => {
    let section: string[] = [];
    const check = [section];
    const rest: string[][] = [];
    for (const line of text.split('\n')) {
      const name = SECTION_HEADER.exec(line)?.[1]?.replace(/["'\s]/g, '');
      if (name !== undefined) (isOfCheck(name) ? check : rest).push((section = []));
      section.push(line);
    }
    return { check: check.map((lines) => lines.join('\n')), rest: rest.map((lines) => lines.join('\n')) };
  };
  return (before, after) => {
    const [old, now] = [partsOf(before), partsOf(after)];
    if (isSameText(old.check, now.check)) return undefined;
    return `${[...old.check, ...now.rest].join('\n').trim()}\n`;
  };
}

function byPattern(part: RegExp): Restore {
  return (before, after) => {
    const [old, now] = [[...(before.match(part) ?? [])], [...(after.match(part) ?? [])]];
    if (isSameText(old, now)) return undefined;
    return old.length === 0 || old.length === now.length ? after.replace(part, () => old.shift() ?? '') : before;
  };
}

function isSameText(a: readonly string[], b: readonly string[]): boolean {
  const linesOf = (parts: readonly string[]): string[] =>
    parts.flatMap((part) => part.split('\n').map((line) => line.trim())).filter((line) => /^[^#]/.test(line));
  return isDeepStrictEqual(linesOf(a), linesOf(b));
}
