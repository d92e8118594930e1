// The demo's project, its job, and the answers of its scripted model.
import { createRepository } from '../test/support/rig/broken-repository';
import { bash, type Script, text } from '../test/support/rig/script';

/** As with ESLint's rules of these names, turning a `var` into a `let` can bring a finding of the second. */
const LINTER = String.raw`const fs = require('node:fs');
const findings = [];
for (const file of fs.readdirSync('.').filter((name) => name.endsWith('.js') && name !== 'lint.js')) {
  const source = fs.readFileSync(file, 'utf8');
  for (const [at, line] of source.split('\n').entries()) {
    const [, keyword, name] = /^(var|let) (\w+)/.exec(line) ?? [];
    const report = (message) => findings.push(file + ':' + (at + 1) + ':1: error: ' + message);
    if (line.includes('eslint-disable')) continue;
    if (keyword === 'var') report('Unexpected var [no-var]');
    if (keyword === 'let' && !source.includes(name + ' += ')) report(name + ' is never reassigned [prefer-const]');
  }
}
console.log(findings.join('\n') || 'No findings.');
process.exitCode = findings.length > 0 ? 1 : 0;
`;

const FILES = {
  'lint.js': LINTER,
  'cart.js': 'var total = 0;\nexports.add = (price) => (total += price);\n',
  'orders.js': "var prefix = 'order-';\nvar count = 0;\nexports.nextId = () => prefix + (count += 1);\n",
  'prices.js': 'var rate = 1.25;\nexports.withTax = (price) => price * rate;\n',
  'stock.js': 'var held = 0;\nexports.receive = (units) => (held += units);\n',
};

export const JOB = {
  prompt: 'Fix these in {{item}}:\n{{findings}}',
  items: { survey: 'node lint.js' },
  models: ['haiku', 'sonnet'],
  verifyAttempts: 1,
  concurrency: 2,
  branch: 'lint-clean',
  allowedTools: ['Bash'],
};

export function createProject(dir: string): string {
  return createRepository(dir, FILES, 'Add the shop');
}

/** The cheap model silences one finding, and the fix of another takes a while and adds a line to the file `runs`. */
export function scriptFor(runs: string): Script {
  return ({ purpose, round, shown, body }) => {
    if (purpose === 'lesson') return [text('A comment that disables the rule fails the item. Change the declaration.')];
    if (round > 0) return [text('I have changed the lines that the linter named.')];
    const findings = [...shown.replaceAll('\\n', '\n').matchAll(/(\w+\.js):(\d+):1: [^[]*\[([\w-]+)\]/g)];
    const file = findings[0]?.[1];
    const edits = findings.map(([, , line, rule]) => {
      if (file === 'cart.js' && body.model.includes('haiku')) return `-e '${line}s|$| // eslint-disable-line|'`;
      return `-e '${line}s/${rule === 'no-var' ? '^var/let' : '^let/const'}/'`;
    });
    const slowly = file === 'stock.js' ? `echo run >> '${runs}'; sleep 3; ` : '';
    return [bash(`${slowly}sed ${edits.join(' ')} ${file} > new && mv new ${file}`)];
  };
}
