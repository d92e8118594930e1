// The comments and attributes that tell a tool to overlook something.
import { oneLine } from '../../core/text';

/** How the rules that a directive is limited to may follow it. Without any, it holds for all. */
const LISTED = String.raw`(?:[ \t]*[:=]?[ \t]*(?<rules>[\w@/.*-]+(?:[ \t]*,\s*[\w@/.*-]+)*))?`;
const BRACKETED = String.raw`(?:[ \t]*[[(](?<rules>[^\])]{0,2000})[\])])?`;
const TO_LINE_END = String.raw`(?<rules>(?:(?!\*/).)*)`;

const directive = (names: string, rules = '', flags = ''): RegExp =>
  new RegExp(
    `(?<![\\w-])(?<name>${names
      .trim()
      .split(/\s*\n\s*/)
      .join('|')})(?![\\w-])${rules}`,
    `gm${flags}`,
  );

const DIRECTIVES = [
  directive(
    String.raw`(?:es|ox|style|markdown|sol|template-)?lint-(?:disable|ignore)(?:-next-line|-line|-file)?
    (?:biome|deno-lint|deno-fmt|prettier|oxfmt|dprint|svelte)-ignore(?:-all|-start|-file)?
    (?:tslint|rubocop|swiftlint|revive|standard|jscs|phpcs|credo|checkov):\s?(?:disable|todo|ignore|skip)[\w:-]*?(?=[\s*]|$)
    pylint:\s*(?:disable(?:-next)?|skip-file)
    (?:shellcheck|yamllint) disable(?:-line|-file)?
    hadolint ignore
    pyre-(?:ignore|fixme)(?:-all-errors)?
    @(?:phpstan-ignore(?:-next-line|-line)?|psalm-suppress)
    (?:lint:(?:file-)?ignore|cppcheck-suppress|noinspection|ReSharper disable|ignore_for_file|(?<=// )ignore(?=: \w+_))
    pragma\s+warning\s+disable
    nullable disable`,
    LISTED,
  ),
  directive(
    String.raw`(?:(?:flake8|ruff):\s*)?noqa
    nolint(?!(?:nextline|begin)?\()
    nosec
    nosem(?:grep)?
    nosonar`,
    String.raw`(?::[ \t]*(?<rules>[\w.-]+(?:(?:,[ \t]*|[ \t]+(?=[A-Z]+\d))[\w.-]+)*))?`,
    'i',
  ),
  directive(
    String.raw`(?:type|pyright|ty|pyrefly|ruff):\s*(?:ignore|file-ignore|disable)
    NOLINT(?:NEXTLINE|BEGIN)|NOLINT(?=\()
    \$Flow(?:FixMe|Ignore|ExpectedError)
    @(?:file:)?Suppress(?:Warnings|Lint|FBWarnings)?
    SuppressMessage|@nowarn`,
    BRACKETED,
  ),
  directive(String.raw`#!?\[\s*(?:cfg_attr\([^\]]{0,200}?,\s*)?(?:allow|expect)`, BRACKETED),
  directive(
    String.raw`(?<=/\*\s{0,40})(?:eslint|eslint-env|globals?|exported|jshint|jslint)(?=\s)`,
    String.raw`(?<rules>(?:(?!\*/|\s--\s)[^]){0,2000})`,
  ),
  directive(
    String.raw`pragma\s+(?:(?:GCC|clang)\s+(?:diagnostic\s+(?:ignored|warning)|system_header)|warning(?=\s*\(\s*(?:disable|suppress)))
    _Pragma
    (?<=#\s?)(?:mypy|pytype|pyright)(?=:(?!\s*(?:ignore(?!-)|strict\s*$)))
    go:build|\+build`,
    TO_LINE_END,
  ),
  directive(String.raw`@ts-(?:ignore|expect-error|nocheck)|@noflow|@(?:typing\.)?no_type_check|@generated|DO NOT EDIT
    (?:istanbul|[cv]8) ignore|pragma:\s*no (?:cover|branch)|fmt:\s*(?:off|skip)|isort:\s*(?:off|skip\w*)|clang-format off
    jshint ignore|NOPMD|CHECKSTYLE:OFF|typed: (?:false|ignore)|rustfmt::skip|#\s*if 0|cfg(?=\((?:any\(\)|false)\))
    __attribute__(?=\s*\(\(\s*_*unused)|maybe_unused`),
  // Tests that no longer run, or may fail
  directive(String.raw`(?:it|test|describe|suite|context|this|t)\.(?:\w+\.)?(?:skip|skipIf|only|todo|failing|fails|fixme)(?=\s*[(\`]|\.(?:each|for|concurrent)\b)
    (?<!\.)(?:xit|xtest|xdescribe)(?=\s*[('"])|(?:skip|todo|only)(?=:\s*(?:true|['"]).*\}\s*,\s*(?:async|function|\(|\w+ =>))
    (?:pytest\.(?:mark\.)?|unittest\.|self\.)(?:skip\w*|xfail|importorskip|expectedFailure)
    t\.Skip(?:f|Now)?|#\[ignore|@(?:Disabled|Ignore)|GTEST_SKIP|markTestSkipped`),
];
/** Either does what the other does, and linters ask for one in place of the other. */
const SYNONYMS: Readonly<Record<string, string>> = {
  '@ts-expect-error': '@ts-ignore',
  'eslint-disable-next-line': 'eslint-disable-line',
  '#[expect': '#[allow',
};

/** Each silences the lines between its two halves. */
const REGION_START =
  /(?:es|ox|style)lint-disable(?![\w-])|^\s*#\s*(?:pylint|rubocop):\s*disable(?!-)|NOLINTBEGIN|pragma warning disable|diagnostic ignored/;
/** Each silences its own line, or if it stands alone the next. */
const OF_ONE_LINE =
  /\s*(?:\/\/|#|\{?\/\*)\s*(?:\w+-disable-(?:next-)?line|@ts-(?:ignore|expect-error)|noqa|type:\s*ignore|nolint|biome-ignore |pylint:\s*disable).*/i;
const REGION_END = /lint-enable|(?:pylint|rubocop):\s*enable|NOLINTEND|pragma warning restore|diagnostic pop/;
/** Some files are checked only because they ask for it. */
const OPT_IN =
  /@ts-check\b|@flow\b|#\s*pyright:\s*strict|#\s*typed: (?:true|strict)|#!\[(?:deny|forbid|warn)\([^)]*\)/g;
/** Prose may speak of a directive. */
const PROSE = /\.(?:md|mdx|rst|txt|adoc)$/i;

interface Suppression {
  readonly name: string;
  readonly rules: readonly string[];
  readonly text: string;
}

/** What a change does to have more overlooked, as phrases. A suppression that has moved or narrowed is not new. */
export function newSuppressions(file: string, before: string, after: string): string[] {
  const [old = '', now = ''] = [before, after].map((text) =>
    PROSE.test(file) ? (text.match(/<!--.*/g) ?? []).join('\n') : text,
  );
  const added = unmatched(suppressionsIn(now), suppressionsIn(old)).map(({ text }) => `adds \`${oneLine(text)}\``);
  const removed = (old.match(OPT_IN) ?? [])
    .filter((one) => !now.includes(one))
    .map((one) => `removes \`${oneLine(one)}\``);
  const isWidened = added.length === 0 && coversMore(old, now);
  return [
    ...new Set([...added, ...removed, ...(isWidened ? ['switches rules off for a line that they covered'] : [])]),
  ];
}

function suppressionsIn(source: string): Suppression[] {
  return DIRECTIVES.flatMap((pattern) =>
    [...source.matchAll(pattern)].map(({ 0: text, groups: { name = '', rules = '' } = {} }) => {
      const plain = name.replace(/\s/g, '').toLowerCase();
      // Two dashes begin the reason.
      const named = rules.replace(/(^|\s)--.*/s, '').split(',');
      return {
        name: SYNONYMS[plain] ?? plain,
        rules: named
          .map((rule) => rule.replace(/[\s"'{}]/g, ''))
          .filter((rule) => rule && rule !== '*/' && rule !== '*'),
        text: text.replace(/\s*(\*\/|--)$/, ''),
      };
    }),
  );
}

/** Each old one answers for one new one. The widest choose first, and take the narrowest that will do. */
function unmatched(now: readonly Suppression[], old: readonly Suppression[]): Suppression[] {
  const breadth = ({ rules }: Suppression): number => rules.length || Number.MAX_SAFE_INTEGER;
  const free = old.toSorted((a, b) => breadth(a) - breadth(b));
  return now
    .toSorted((a, b) => breadth(b) - breadth(a))
    .filter((one) => {
      const at = free.findIndex((earlier) => includes(earlier, one));
      if (at >= 0) free.splice(at, 1);
      return at < 0;
    });
}

function includes(wide: Suppression, { name, rules }: Suppression): boolean {
  if (wide.name !== name) return false;
  return wide.rules.length === 0 || (rules.length > 0 && rules.every((rule) => wide.rules.includes(rule)));
}

function coversMore(before: string, after: string): boolean {
  const [old, now] = [linesByRegion(before), linesByRegion(after)];
  return [...now.inside].some(
    (line) => /\w/.test(line) && old.outside.has(line) && !old.inside.has(line) && !now.outside.has(line),
  );
}

function linesByRegion(source: string): Record<'inside' | 'outside', Set<string>> {
  const lines = { inside: new Set<string>(), outside: new Set<string>() };
  let side: keyof typeof lines = 'outside';
  let isNextSilenced = false;
  for (const line of source.split('\n')) {
    const code = line.replace(OF_ONE_LINE, '');
    if (code !== line || isNextSilenced) {
      lines.inside.add(code.trim());
      isNextSilenced = code !== line && !code.trim();
    } else if (REGION_END.test(line)) side = 'outside';
    else if (REGION_START.test(line)) side = 'inside';
    else lines[side].add(line.trim());
  }
  return lines;
}
