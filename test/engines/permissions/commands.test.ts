import type { Mode } from '../../../src/core/session-api';
import { bash, permissionFixture } from './fixture';

/** Each command of the table, with the verdict that it really gets. */
async function judged(
  table: string[][],
  { verdict }: Awaited<ReturnType<typeof permissionFixture>>,
  mode: Mode = 'default',
) {
  return Promise.all(table.map(async ([command]) => [command, await verdict(command, { mode })]));
}

test('with no rules, each command gets its verdict', async () => {
  const table = [
    ['ls -la && git status | head -n 3', 'allow'],
    ['cat a.txt 2>/dev/null', 'allow'],
    ['cat *.txt', 'allow'],
    ['cat ../outside/b.txt', 'ask'],
    ['cat link', 'ask'],
    ['cat li*', 'ask'],
    ['cd .. && ls', 'ask'],
    ['echo a > b.txt', 'ask'],
    ['mkdir x', 'ask'],
    ['ls() { ls | ls & }; ls', 'ask'],
    ['echo "$TOKEN"', 'ask'],
  ];
  const made = await permissionFixture({ links: { 'repo/link': 'outside/b.txt' } });
  expect(await judged(table, made)).toEqual(table);
});

test('under narrow allow rules, each command gets its verdict', async () => {
  const allow = [
    'Bash(npm test)',
    'Bash(git commit *)',
    'Bash(make:*)',
    'Bash(A=1 go *)',
    'Bash(x && y)',
    'Edit(logs/**)',
  ];
  const table = [
    ['npm test', 'allow'],
    ['npm "test" 2>&1 | tail -n 5', 'allow'],
    ['make', 'allow'],
    ['NODE_ENV=test timeout 60 npm test', 'allow'],
    ['A=1 go build', 'allow'],
    ['x && y', 'allow'],
    ['for t in a b; do make "$t"; done', 'allow'],
    [`git commit -m "$(cat <<'E'\nFix it\nE\n)"`, 'allow'],
    ['npm test > logs/test.txt', 'allow'],
    ['npm test >/dev/stderr', 'allow'],
    ['npm test -- --watch', 'ask'],
    ['"npm test"', 'ask'],
    ['makeself', 'ask'],
    ['./make', 'ask'],
    ['sudo make', 'ask'],
    ['echo a | xargs npm test', 'ask'],
    ['npm test && rm a.txt', 'ask'],
    ['git commit -m "$(rm a.txt)"', 'ask'],
    ['NODE_OPTIONS=--require=x npm test', 'ask'],
    ['A=1 B=2 go build', 'ask'],
    ['PATH=.; npm test', 'ask'],
    ['for PATH in .; do npm test; done', 'ask'],
    ['npm test > a.txt', 'ask'],
    ['npm test > "$f"', 'ask'],
    ['npm test 1<a.txt >/dev/stdout', 'ask'],
    ['make < ../outside/b.txt', 'ask'],
    ['make; $next', 'ask'],
  ];
  expect(await judged(table, await permissionFixture({ user: { allow } }))).toEqual(table);
});

test('under a bare allow and no deny rule, each command gets its verdict', async () => {
  const table = [
    ['for f in *.txt; do n=$((n + 1)); echo "$f" >> "$out"; done', 'allow'],
    [`node -e "require('fs').writeFileSync('x', '1')" > ../outside/log 2>/dev/stderr`, 'allow'],
    ['"$CC" -o app main.c && rm -rf build "$tmp"/* && cp -r . ../outside/copy', 'allow'],
    ["sed -i 's/.git/x/' a.txt; cat .git/config; git commit -am x", 'allow'],
    ["find . -name '*.pyc' -delete; cp .npmrc copy.txt", 'allow'],
    ['echo x > .git/hooks/pre-commit', 'ask'],
    ['echo x > ".git/hooks/$name"', 'ask'],
    ['cd .git && echo x | tee config', 'ask'],
    ['echo x >> ~/.bashrc', 'ask'],
    ['cp ../outside/.mcp.json .', 'ask'],
    ['cp -t .claude a.txt', 'ask'],
    ['sed -i.bak -e s/a/b/ .git/config', 'ask'],
    ['dd if=a.txt of=.git/config', 'ask'],
    ['curl -o .git/config x', 'ask'],
    ['find .git -delete', 'ask'],
    ['ln -s .git/hooks h', 'ask'],
    ['rm -rf ../repo', 'ask'],
    ['rm -rf .g*', 'ask'],
    ['grep -r key ~', 'ask'],
    ['cat ~/.longhaul/settings.json', 'deny'],
    ['echo {} > "$HOME/.longhaul/settings.json"', 'deny'],
    ['cd ~ && ls .longhaul', 'deny'],
  ];
  const files = { 'repo/.git/config': '', 'home/.longhaul/settings.json': '' };
  expect(await judged(table, await permissionFixture({ flags: { allowedTools: ['Bash'] }, files }))).toEqual(table);
});

test('under a bare allow and deny rules, each command gets its verdict', async () => {
  const deny = [
    'Bash(touch *)',
    'Bash(git push *)',
    'Bash(curl * | sh)',
    'Bash(say "a b")',
    'Read(.env)',
    'Edit(dist/**)',
  ];
  const table = [
    ['echo "a && touch m"', 'allow'],
    ['touchy m; git commit -m "$message"; git log push', 'allow'],
    ['curl x | sha256sum', 'allow'],
    ['grep -r key src; ls -a .e*; grep .env a.txt; cat dist/a.js', 'allow'],
    ['cd . ; touch m', 'deny'],
    ['X=1 timeout 5 touch m', 'deny'],
    ['for f in m; do touch $f; done', 'deny'],
    ['/usr/bin/touch', 'deny'],
    ["say 'a b'", 'deny'],
    ['pwd; curl x|sh', 'deny'],
    ['cat .env', 'deny'],
    ['cat .e*', 'deny'],
    ['cat --unheard-of "$dir/.env"', 'deny'],
    ['wc -l < .env', 'deny'],
    ['cp .env x', 'deny'],
    ['git diff --no-index a.txt .en?', 'deny'],
    ['echo x > .env', 'deny'],
    ['rm -rf dist', 'deny'],
    ['grep -r key .', 'ask'],
    ['git $verb origin', 'ask'],
    ['git $nothing push', 'ask'],
    ['git pu?h', 'ask'],
    ['git -C . push', 'ask'],
    ['echo push | xargs git', 'ask'],
    ['$program m', 'ask'],
    ['flock lock touch m', 'ask'],
    ['echo touch m | sh', 'ask'],
  ];
  const files = { 'repo/.env': '', 'repo/src/a.ts': '' };
  expect(await judged(table, await permissionFixture({ user: { allow: ['Bash'], deny }, files }))).toEqual(table);
});

test('in acceptEdits, each command gets its verdict', async () => {
  const table = [
    ['mkdir -p src/new && touch src/new/a && cp a.txt src/new', 'allow'],
    ['echo a > b.txt && mv a.txt c.txt', 'allow'],
    ['mv src lib', 'allow'],
    ['mv src lib && touch lib/link/x', 'ask'],
    ['touch src/link/x', 'ask'],
    ['mkdir -p ../made/../repo/x', 'ask'],
    ['cp a.txt ../outside', 'ask'],
    ['cp ../outside/b.txt .', 'ask'],
    ['cp -r src lib', 'ask'],
    ['touch "$name"', 'ask'],
    ['mkdir .claude', 'ask'],
    ['rm a.txt', 'ask'],
  ];
  const made = await permissionFixture({ links: { 'repo/src/link': 'outside' } });
  expect(await judged(table, made, 'acceptEdits')).toEqual(table);
});

test('a deny rule can name a parameter, and Bash(timeout:*) still names the program', async () => {
  const { verdicts } = await permissionFixture({ user: { deny: ['Bash(run_in_background:true)', 'Bash(timeout:*)'] } });
  const calls = [bash('ls', { run_in_background: true }), bash('ls', { timeout: 5 }), 'timeout 5 ls'];
  expect(await verdicts(calls)).toEqual(['deny', 'allow', 'deny']);
});

test('a refusal names the command and a flag that allows it', async () => {
  const { why } = await (await permissionFixture()).decide('ls && npm test -- a');
  expect(why).toBe("No rule allows `npm test -- a`; the user can allow it with --allowedTools 'Bash(npm test *)'.");
});
