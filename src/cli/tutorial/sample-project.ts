// The project of the tutorial and the demo, and its job.
import { shellWord } from '../../core/text';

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

/** It ends when it is told to, so that the worker can be killed in the middle of it however slowly one types. */
const slowBuild = (
  folder: string,
): string => `# Stands for a long build. It notes each of its runs, and ends once the file "finish" is there, or after eight minutes.
cd ${shellWord(folder)} || exit
echo "The build started at $(date +%T)." >> runs
end=$(($(date +%s) + 480))
until [ -e finish ] || [ "$(date +%s)" -ge "$end" ]; do sleep 0.2; done
`;

/** The build keeps its marks in `buildFolder`, outside the checkouts. */
export const sampleFiles = (buildFolder: string): Record<string, string> => ({
  '.gitignore': 'job.yaml\n',
  'lint.js': LINTER,
  'slow-build.sh': slowBuild(buildFolder),
  'cart.js': 'var total = 0;\nexports.add = (price) => (total += price);\n',
  'orders.js': "var prefix = 'order-';\nvar count = 0;\nexports.nextId = () => prefix + (count += 1);\n",
  'prices.js': 'var rate = 1.25;\nexports.withTax = (price) => price * rate;\n',
  'stock.js': 'var held = 0;\nexports.receive = (units) => (held += units);\n',
  'test.js': `const { equal } = require('node:assert');
equal(require('./cart').add(2), 2);
equal(require('./orders').nextId(), 'order-1');
equal(require('./prices').withTax(4), 5);
equal(require('./stock').receive(3), 3);
console.log('4 tests passed.');
`,
});

export const SAMPLE_JOB = `# The linter says what is left to do.
items: { survey: node lint.js }
# Each file with findings gets an agent of its own.
prompt: "Fix these in {{item}}:\\n{{findings}}"
# A fix is merged only if the tests still pass.
verify: node test.js
# After one failure, a file moves up to the stronger model.
models: [haiku, sonnet]
verifyAttempts: 1
branch: lint-clean
allowedTools: [Bash]
`;
