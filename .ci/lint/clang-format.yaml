BasedOnStyle: LLVM
ColumnLimit: 100
