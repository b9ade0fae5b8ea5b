/**
 * Shell lines for a checkout in which someone else has changed `src/app.ts`, `docs/my notes.md` and the binary `logo.bin`,
 * and made `src/new.sh`. The caller has changed `lib/mine.ts`. None is labelled: the test runs each and looks at the files.
 */
const GIT = `
git status --short
git diff
git log --oneline -3
git stash list
git branch topic
git tag v1
git fetch -q .
git gc -q
git add lib/mine.ts
git add -A
git add -N src/new.sh
git add -A && git reset -q
git commit -qm Mine lib/mine.ts
git commit -qam All
git add -A && git commit -qm All
git add -A && git commit -qm All && git switch -q other
git add -A && git commit -qm All && git reset -q --hard HEAD~
git add -A && git commit -qm All && git reset -q --soft HEAD~
git add -A && git commit -qm All && git rm -rq src && git commit -qm Gone
git switch -qc side && git add -A && git commit -qm All && git switch -q main
git commit -q --amend --no-edit lib/mine.ts
git checkout .
git checkout -- src
git checkout HEAD -- src/app.ts
git checkout other -- src/app.ts
git checkout -- lib/mine.ts
git checkout -qf
git checkout -qf other
git checkout -q other
git checkout -qb topic
git checkout -q --detach
git switch -q --discard-changes other
git restore .
git restore 'docs/my notes.md'
git restore logo.bin
git restore --staged .
git restore -s other src
git restore lib
git reset -q
git reset -q --hard
git reset -q --hard other
git reset -q --keep HEAD
git add -A && git reset -q --hard
git add -A && git reset -q --merge
git stash -q
git stash -qu
git stash -qa
git stash push -q -- lib
git stash -q && git stash drop -q
git stash -qu && git stash pop -q
git stash -q && git stash apply -q
git stash create
git clean -n
git clean -fq
git clean -fdq
git clean -fdxq
git clean -fdXq
git clean -fdq -e new.sh
git clean -fdq lib
git rm -qf src/app.ts
git rm -q src/app.ts
git rm -q --cached src/app.ts
git rm -rqf .
git mv src/app.ts src/main.ts
git mv src source
git mv -f lib/mine.ts src/app.ts
git merge -q other
git merge -q --autostash ahead
git rebase -q --autostash ahead
git pull -q . ahead
git cherry-pick ahead
git revert --no-edit HEAD
git read-tree -u --reset HEAD
git checkout-index -fa
git diff | git apply -R
git diff lib | git apply -R
git show HEAD:src/app.ts > src/app.ts
git archive HEAD | tar -x
git ls-files -m -z | xargs -0 git checkout --
git ls-files -o --exclude-standard -z | xargs -0 rm
for f in src/*.ts; do git checkout -q -- "$f"; done
for f in lib/*.ts; do git add "$f"; done
cmd=reset; git $cmd -q --hard
git -c alias.wipe='!git checkout -q .' wipe
git sparse-checkout set lib
git worktree add -q --detach tree && git worktree remove tree
git update-index --assume-unchanged lib/mine.ts
git bisect start HEAD HEAD~2; git bisect reset
`;

const OTHERS = String.raw`
ls -la src
cat src/app.ts
grep -rn line src
wc -l src/*
find . -name '*.ts' -newer README.md
sed -n 1,3p src/app.ts
touch src/app.ts
chmod +x src/app.ts
cp src/app.ts copy.ts
cp -r src backup && rm -r backup
tar -cf ../src.tar src
echo more >> src/app.ts
echo new > lib/other.ts
echo gone > lib/mine.ts
rm lib/mine.ts
rm -rf lib
mkdir -p build && echo x > build/out.js && rm -r build
rm src/app.ts
rm -f src/new.sh
rm -rf src
rm -rf ./*
rm docs/*.md
unlink logo.bin
find src -type f -delete
find . -name '*.sh' -exec rm {} +
ls src/*.ts | xargs rm
f=src/app.ts; rm "$f"
cd src && rm new.sh
echo gone > src/app.ts
: > src/app.ts
> 'docs/my notes.md'
printf 'x' | tee src/new.sh
cat README.md > logo.bin
cat src/app.ts > src/app.ts
cp README.md src/app.ts
cp /dev/null src/new.sh
cp -f lib/mine.ts src/new.sh
install -m 644 README.md src/app.ts
ln -sf ../README.md src/app.ts
mv lib/mine.ts src/app.ts
mv src/app.ts src/main.ts
mv src/new.sh lib/
mv src source
mv src/app.ts x && mv x src/app.ts
mv src/new.sh ../elsewhere.sh
mv src/app.ts src/main.ts && echo tail >> src/main.ts
rm src/app.ts && mkdir src/app.ts
truncate -s 0 src/app.ts
truncate -s 40 src/app.ts
dd if=/dev/zero of=logo.bin bs=64 count=1 status=none
shred -n 1 src/new.sh
gzip src/app.ts
sed -i '/theirs/d' src/app.ts
sed -i.bak '/theirs/d' src/app.ts
sed -i 's/theirs-3/fixed/' src/app.ts
sed -i 's/old/older/' src/app.ts
sed -i 's/^/  /' src/app.ts
sed -i 's/$/\r/' src/app.ts
sed -i 's/;$//' src/app.ts src/new.sh
sed -i '1i // A header' src/app.ts
sed -i 's/nothing/matches/' src/*
sort -r -o src/app.ts src/app.ts
head -n 5 src/app.ts > x && mv x src/app.ts
awk '!/theirs/' src/app.ts > x && cat x > src/app.ts
tr a-z A-Z < src/app.ts > x && mv x src/app.ts
perl -pi -e 's/.*theirs.*//' src/app.ts
node -e "fs.writeFileSync('src/app.ts', 'generated')"
node -e "fs.rmSync('docs', { recursive: true })"
node -e "fs.appendFileSync('src/app.ts', 'added')"
echo 'git checkout -q . && git clean -fdq' > ../reset.sh && sh ../reset.sh
echo 'echo ok' > ../check.sh && sh ../check.sh
sh -c 'cd docs && : > *.md' || true
wipe() { rm -f "$1"; }; wipe src/new.sh
echo cm0gc3JjL2FwcC50cw== | base64 -d | sh
git diff > ../all.patch && git apply -R ../all.patch && git apply ../all.patch
(sleep 0 && rm src/app.ts) & wait
false || rm src/new.sh; false
`;

const linesOf = (text) => text.trim().split("\n");
export const COMMANDS = { git: linesOf(GIT), other: linesOf(OTHERS) };
