import { fileUsesOf, likelyValue } from '../../../src/platform/shell/file-uses';
import { loadShellParser } from '../../../src/platform/shell/parser';

const parse = async (command: string) => (await loadShellParser()).parse(command);

test.each([
  ['cat --novel a "$HOME/b" ~/c "$d/e$f" $(g)/h', 'read a, read ~/b, read ~/c, read …/e…, read …/h'],
  ['grep --novel -e a b', 'read b'],
  ['rg --novel a', 'read .'],
  ["sed -i '' s/a/b/ c", 'edit c'],
  ['/bin/rm -f -- -a', 'edit -a'],
  ['cp --target-directory=a b', 'read b, edit a'],
  ['mv a b', 'edit a, edit b'],
  ['dd if=a of=~/b', 'read a, edit ~/b'],
  ['ls a', 'list a'],
  ['make a', ''],
])('%s names: %s', async (command, expected) => {
  const uses = (await parse(command)).commands.flatMap(fileUsesOf);
  expect(uses.map(({ use, word }) => `${use} ${likelyValue(word)}`).join(', ')).toBe(expected);
});

test('a script lists the variables that outlast a command', async () => {
  const { variables } = await parse('a=1; B=2 make; c=3 d=4; for E in x; do export F=5; done');
  expect(variables.toSorted()).toEqual(['E', 'F', 'a', 'c', 'd']);
});
