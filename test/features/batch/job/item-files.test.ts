import { scratch } from '../../../support/scratch';
import { plan, userError } from './planning';

function planFile(file: string, content: string | Buffer, prompt = 'Fix {{item}}') {
  return plan({ prompt, items: { file } }, { cwd: scratch({ [file]: content }).dir });
}

const utf16 = (text: string) => Buffer.from(`\uFEFF${text}`, 'utf16le');

test.each([
  ['a plain CSV file', 'a.csv', 'item,owner\nx/a,Zoë\nx/b,"B, C"\n'],
  ['a BOM, CRLF and blank rows', 'a.csv', '\uFEFFitem,owner\r\n\r\nx/a,Zoë\r\n,\r\nx/b,"B, C"'],
  ['semicolons', 'a.csv', 'item;owner\nx/a;Zoë\nx/b;B, C\n'],
  ['a sep= line', 'a.csv', 'sep=:\nitem:owner\nx/a:Zoë\nx/b:B, C\n'],
  ['tabs', 'a.tsv', 'owner\titem\nZoë\tx/a\nB, C\tx/b\n'],
  ["Excel's Unicode Text", 'a.txt', utf16('item\towner\r\nx/a\tZoë\r\nx/b\t"B, C"\r\n')],
  ['a title row', 'a.csv', 'Packages,\n\npath,owner\nx/a,Zoë\nx/b,"B, C"\n'],
  ['a title that holds a comma', 'a.csv', 'Plan, second draft\nitem;owner\nx/a;Zoë\nx/b;B, C\n'],
  ['padded headers and empty columns', 'a.csv', ' Item , OWNER ,,\n x/a , Zoë,,\nx/b, "B, C",,\n'],
  ["pandas' index column", 'a.csv', ',item,owner\n0,x/a,Zoë\n1,x/b,"B, C"\n'],
  ['a repeated header', 'a.csv', 'item,owner\nx/a,Zoë\nitem,owner\nx/b,"B, C"\n'],
  ['JSON lines', 'a.jsonl', '{"path":"x/a","owner":"Zoë"}\r\n\r\n{"Owner":["B","C"],"path":"x/b"}'],
  ['a JSON array from PowerShell', 'a.json', utf16('[{"item":"x/a","owner":"Zoë"},\r\n{"item":"x/b","owner":"B, C"}]')],
])('%s gives the same items', async (_, file, content) => {
  const planned = await planFile(file, content, '{{item}} of {{owner}}');
  expect(planned.map(({ fields }) => `${fields.item} of ${fields.owner}`)).toEqual(['x/a of Zoë', 'x/b of B, C']);
});

test.each([
  ['a.txt', '# to do\n [id]/a, b \r\n\n#12\n', ['[id]/a, b', '#12']],
  ['a.txt', utf16('é\r\nb\r\n'), ['é', 'b']],
  ['a.txt', utf16('é\r\nb\r\n').swap16(), ['é', 'b']],
  ['a.csv', 'To do\nitem\n007\n1.10\n', ['007', '1.10']],
  ['a.csv', 'File name\na.js\nb.js\n', ['a.js', 'b.js']],
  ['a.csv', 'Pfad;Team\nx/a;web\nx/b;api\n', ['x/a', 'x/b']],
  ['a.json', '[1.10, 12345678901234567890]', ['1.10', '12345678901234567890']],
])('%s that holds %j keeps its items as written', async (file, content, items) => {
  expect((await planFile(file, content)).map(({ item }) => item)).toEqual(items);
});

test.each([
  ['no header', 'a.csv', 'alpha\nbeta\n', 'a.csv:1: cannot tell whether "alpha" is a header'],
  ['columns but no header', 'a.csv', 'x/a,web\nx/b,api\n', 'cannot tell whether "x/a,web" is a header'],
  ['two rows that could be the header', 'a.csv', 'Packages\npath\nx/a\n', 'cannot tell'],
  ['nothing but a header', 'a.csv', 'item,owner\n', 'no items'],
  ['two possible separators', 'a.csv', 'item,owner;name\na,b;c\n', 'could separate the columns'],
  ['an unquoted comma', 'a.csv', 'item,owner\na,B, C\n', 'a.csv:2: "C" is in no column'],
  ['an unclosed quote', 'a.csv', 'item,owner\na,b\nc,"d\ne,f\n', 'a quote is out of place after line 2'],
  ['two columns of one name', 'a.csv', 'item,Owner,owner\na,b,c\n', 'two columns are called "owner"'],
  ['an unnamed first column', 'a.csv', ',path,owner\n0,a,b\n', 'the first column has no name'],
  ['a row without an item', 'a.csv', 'item,owner\na,b\n,c\n', 'a.csv:3: the item is empty'],
  ['a duplicate', 'a.txt', 'a\n\na\n', /a\.txt:3: "a" is a duplicate of .*a\.txt:1/],
  ['a legacy encoding', 'a.txt', Buffer.from('a\nZoë\n', 'latin1'), 'a.txt:2 holds bytes that are not UTF-8'],
  ['a broken line', 'a.jsonl', '{"item":"a"}\n{"item":\n', 'a.jsonl:2 is not valid JSON'],
  ['a list inside an object', 'a.json', '{"items":["a","b"]}', 'is a list, not one value'],
])('a file with %s is refused', async (_, file, content, message) => {
  await expect(planFile(file, content)).rejects.toMatchObject(userError(message));
});

test('a missing file is named', async () => {
  const { dir } = scratch();
  await expect(plan({ items: { file: 'a.csv' } }, { cwd: dir })).rejects.toMatchObject(
    userError('a.csv does not exist'),
  );
});

test.each(
  [
    ['a.txt', 'a\n'.repeat(5e6)],
    ['a.csv', `item,n\n${'a,1\n'.repeat(5e6)}`],
    ['a.jsonl', '"a"\n'.repeat(5e6)],
    ['a.json', `[${'1,'.repeat(1e7)}1]`],
    ['b.txt', 'a\n'.repeat(2e7)],
  ].map(([file = '', content = '']) => ({ file, content })),
)('a huge $file is refused without being parsed to its end', async ({ file, content }) => {
  const before = process.cpuUsage();
  await expect(planFile(file, content)).rejects.toMatchObject(userError('20,000 items'));
  expect(process.cpuUsage(before).user).toBeLessThan(5e6);
});
