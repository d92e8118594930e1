import { spawnSync } from 'node:child_process';
import fs from 'node:fs';
import fc from 'fast-check';
import { fillGlob, fillShell, fillText } from '../../../../src/engines/templates/template';
import { anchor, globMatcher } from '../../../../src/platform/files/glob';
import { scratch } from '../../../support/scratch';
import { plan, userError } from './planning';

const SEED = 20_260_105;

describe('text', () => {
  test('a value is never expanded again', () => {
    expect(fillText('{{item}} {{ name }}', { item: '{{name}} $& \\{{', name: 'n' })).toBe('{{name}} $& \\{{ n');
  });

  test('a column is found however its case and spaces are written', () => {
    expect(fillText('{{Owner Team}} {{owner-team}}', { owner_team: 'web' })).toBe('web web');
  });

  test('braces stay if they are escaped or hold no name', () => {
    const filled = fillText('$\\{{ github.sha }} style={{ top: 0 }} {{.Id}} {{{item}}}', { item: 'a' });
    expect(filled).toBe('${{ github.sha }} style={{ top: 0 }} {{.Id}} {a}');
  });

  test('what every object inherits is no placeholder', () => {
    expect(() => fillText('{{constructor}}', { item: 'a' })).toThrow('not a known placeholder');
  });
});

describe('globs', () => {
  const matches = (pattern: string, file: string) => {
    const { folder, glob } = anchor('/repo', pattern);
    return globMatcher(folder, glob)(`/repo/${file}`);
  };

  test('a value matches itself and nothing else', () => {
    const names = fc.string({ unit: fc.constantFrom(...'ab*?[]{}()!|,"\'^$+@\\ -:.é'.split('')), minLength: 1 });
    const property = fc.property(
      names.filter((item) => !/^\.+$/.test(item)),
      fc.constantFrom(['{{item}}', ''], ['{{item}}/*.js', '/t.js'], ['**/{{item}}/**', '/t.js']),
      (item, [template, rest]) => {
        const glob = fillGlob(template, { item });
        expect([matches(glob, item + rest), matches(glob, `z${rest}`)]).toEqual([true, false]);
      },
    );
    fc.assert(property, { seed: SEED, numRuns: 3000 });
  });

  test('an item that ends in a slash still protects its files', () => {
    expect(fillGlob('{{item}}/test.js', { item: 'packages/a/' })).toBe('packages/a/test.js');
  });
});

describe('shell commands', () => {
  /** Each prints the value where the expectation has an @. */
  const PLACES = [
    ['printf "<%s>" {{item}}', '<@>'],
    ['printf "<%s>" a{{item}}/{{item}}b', '<a@/@b>'],
    ['printf "<%s>" "it\'s {{item}}x"', "<it's @x>"],
    ['printf "<%s>" \'say "{{item}}"\'', '<say "@">'],
    ["printf '<%s>' $'\\t\\'{{item}}\\t'", "<\t'@\t>"],
    ['printf "<%s>" "$(printf "%s." {{item}} "{{item}}" \'{{item}}\')"', '<@.@.@.>'],
    ['printf "<%s>" "$( (true); case a in a) printf %s. {{item}};; esac) {{item}}"', '<@. @>'],
    ['printf "<%s>" "`printf %s. {{item}}`"', '<@.>'],
    ['printf "<%s>" ${none:-{{item}}} "${none:-\'{{item}}\'}" ${none:-\'{{item}}\'}', "<@><'@'><@>"],
    ['printf "<%s>" ${{item}} "${{item}}" \'${{item}}\'', '<$@><$@><$@>'],
    ['printf "<%s>" \\"{{item}} a#{{item}} $((1 << 2)) {{item}}', '<"@><a#@><4><@>'],
    ['# it\'s {{item}}\nprintf "<%s>" {{item}}', '<@>'],
    ['cat <<END\n"{{item}}" it\'s $(printf %s. {{item}})\nEND', '"@" it\'s @.\n'],
    ['cat <<-END\n\t<{{item}}>\n\tEND\nprintf "<%s>" {{item}}', '<@>\n<@>'],
    ["cat <<'END'\nit's\nEND\nprintf '<%s>' {{item}}", "it's\n<@>"],
    ['cat <<< {{item}}', '@\n'],
    ['x={{item}}; [[ $x == {{item}} ]] && printf "<%s>" "$x"', '<@>'],
    ['sh -c \'printf "<%s>" "$1"\' sh {{item}}', '<@>'],
    ['sh -c \'printf "<%s>" "$LONGHAUL_ITEM"\'', '<@>'],
  ] as const;
  const HOSTILE = [
    '$(touch ran)',
    '`touch ran`',
    '; touch ran;',
    'a[$(touch ran)]',
    '> ran',
    '\nEND\n',
    '{{item}}',
    '${HOME}',
    ...' \t\n\'"\\*?~!#&|(){}$-é'.split(''),
  ];

  test('hostile text stays text in bash, wherever its placeholder stands', () => {
    const folder = scratch({ bystander: '' });
    const property = fc.property(
      fc.string({ unit: fc.constantFrom(...HOSTILE), maxLength: 8 }),
      fc.shuffledSubarray([...PLACES], { minLength: PLACES.length }),
      (item, places) => {
        const { script, env } = fillShell(places.map(([template]) => template).join('\n'), { item });
        const options = { cwd: folder.dir, env: { PATH: process.env.PATH, ...env }, encoding: 'utf8' } as const;
        const { stdout, stderr } = spawnSync('bash', ['--norc', '-c', script], options);
        const expected = places.map(([, output]) => output.replaceAll('@', () => item)).join('');
        expect([stdout, stderr, fs.readdirSync(folder.dir)]).toEqual([expected, '', ['bystander']]);
      },
    );
    fc.assert(property, { seed: SEED, numRuns: 150 });
  });

  test('the environment holds only what the script uses', () => {
    expect(fillShell('make -C {{home}} # {{item}}', { item: 'a', name: 'a', home: 'h' }).env).toEqual({
      LONGHAUL_ITEM_HOME: 'h',
    });
    expect(fillShell('npm test', { item: 'a' })).toEqual({ script: 'npm test', env: {} });
  });

  test('columns in any alphabet get variables of their own', () => {
    const { env } = fillShell('echo {{größe}} {{名前}} {{名}}', { größe: '1', 名前: '2', 名: '3' });
    expect(Object.keys(env).filter((name) => /^\w+$/.test(name))).toHaveLength(3);
  });

  test.each([
    ...PLACES.map(([template]) => template),
    '{{item}}/run',
    'bash {{item}}/test.sh -c {{name}}',
    'source {{item}}/env.sh && timeout 60 npm test -w {{item}}',
    'eval "$(fnm env)" && cd {{item}} && npm test',
    'export PKG={{name}}; [ -f {{item}}/x ] && [ {{name}} != a ]',
    'for i in 1 2; do make {{item}} && break; sleep $((i * 2)); done',
    "sed -i 's/var/const/' {{item}}/index.js",
    "sed -E 's/var/const/' {{item}}/index.js",
    'node -e "console.log(process.argv[1])" {{item}}',
    "awk -v p={{item}} '{ print p, $1 }' list",
  ])('%j is accepted whatever the items hold', async (verify) => {
    await expect(plan({ verify, items: ["it's; odd"] })).resolves.toHaveLength(1);
  });

  test.each([
    'echo $(( {{item}} + 1 ))',
    '(( {{item}} > 1 ))',
    'cat <<END\n$(( {{item}} ))\nEND',
    '[[ {{item}} -gt 1 ]]',
    'echo ${list[{{item}}]}',
    'echo ${PATH:{{item}}}',
    'declare -i n={{item}}',
    'let n={{item}}',
    'n={{item}}; m=$n; echo $((m + 1))',
    'n={{item}}; echo $((1-n))',
    "cat <<'END'\n{{item}}\nEND",
    'eval echo {{item}}',
    'x={{item}}; eval "echo $x"',
    'eval "echo ${none:-$LONGHAUL_ITEM}"',
    'run() { eval "$1"; }; run {{item}}',
    "sh -c 'echo {{item}}'",
    'timeout 5 bash -euo pipefail -c "cd {{item}}"',
    'docker run image /bin/sh -c "cd {{item}}"',
    'ssh host ls {{item}}',
    "trap 'rm {{item}}' EXIT",
    'echo ls {{item}} | sh',
    'bash <<END\nls {{item}}\nEND',
    'source <(echo ls {{item}})',
    "echo {{item}} | xargs -I% sh -c 'ls %'",
    '{{item}} --check',
    'echo "{{item}}',
  ])('%j is refused', async (verify) => {
    await expect(plan({ verify })).rejects.toMatchObject(userError(/^verify: /));
  });

  test.each([
    'node -e "require(\'./{{item}}\')"',
    "sed -i 's|a|{{item}}|' x",
    "python3 - <<END\nopen('{{item}}')\nEND",
  ])('%j takes only values that cannot leave a string', async (codemod) => {
    await expect(plan({ codemod, items: ['packages/a-1.x'] })).resolves.toHaveLength(1);
    await expect(plan({ codemod, items: ['a', "b'c"] })).rejects.toMatchObject(userError(`"b'c" part of a program`));
  });
});
