import fc from 'fast-check';
import { TextFile } from '../../../src/platform/files/text-file';

const utf16le = (text: string) => Buffer.from(text, 'utf16le');

test('any part of the text of any file stands for the very bytes that it was decoded from', () => {
  const piece = fc.oneof(
    fc.string({ unit: 'binary', maxLength: 3 }).map((text) => Buffer.from(text)),
    fc.uint8Array({ min: 0x7e, maxLength: 3 }).map((bytes) => Buffer.from(bytes)),
    fc.constantFrom(Buffer.from('\uFFFD'), Buffer.from('\uFEFF'), Buffer.from('💩').subarray(0, 3), utf16le('\uD8D8')),
  );
  const bom = fc.constantFrom(Buffer.alloc(0), Buffer.from('\uFEFF'), utf16le('\uFEFF'), utf16le('\uFEFF').swap16());
  const property = fc.property(bom, fc.array(piece), (mark, pieces) => {
    const bytes = Buffer.concat([mark, ...pieces]);
    const file = TextFile.from('f', bytes);
    fc.pre(file !== undefined);
    const characters = [...file.shown.matchAll(/./gsu)].map(({ 0: char, index }) => ({
      char,
      start: index,
      end: index + char.length,
    }));
    const same = file.splice(characters, ({ char }, replaced) => {
      expect(file.decode(replaced)).toBe(char);
      return replaced;
    });
    expect(same).toEqual(bytes);
  });
  fc.assert(property, { seed: 1, numRuns: 1000 });
});
