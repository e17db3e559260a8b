//! What to do about each kind of fault, when the path suggests nothing more exact.

use crate::fault::*;

/// Rows of variants and their advice, for each area. `_` stands for the rest of an area.
macro_rules! advice {
    ($fault:expr; $($area:ident($faults:ident) { $($($variant:ident)|+ => $help:expr,)* .. => $rest:expr, })*) => {
        match $fault {
            $(
                $(Fault::$area($($faults::$variant { .. })|+) => $help,)*
                Fault::$area(_) => $rest,
            )*
            Fault::Unsupported(_) => "bpfv does not model this, so only a real kernel can give a verdict",
            Fault::WrongShortcut(_) => "report this as a bug in bpfv",
            Fault::Unloadable(_) => "correct the definition that the message names",
        }
    };
}

const MALFORMED: &str = "this kernel does not accept the instruction as it is encoded; compile for an older \
    instruction set, such as -mcpu=v3, or correct the assembly";
const BOUND_INDEX: &str =
    "check the index against the length of the array, as an unsigned number, before using it";
const USE_GPL: &str = "declare a licence that is compatible with the GPL, as in \
    `char LICENSE[] SEC(\"license\") = \"Dual MIT/GPL\";`, or do without this";
const TEST_NULL: &str = "test the pointer for NULL first, and use it only where it is not";
const SLEEP: &str = "only a sleepable program may call this, outside any lock or RCU section; use a \
    section such as `lsm.s`, `fentry.s` or `uprobe.s`";
const OTHER_TYPE: &str = "do this in a program of a type that allows it and share the result through a map, \
    or require a newer kernel: `--kernel all` shows which accept it";
const SMALLER_STACK: &str = "a chain of calls shares 512 bytes of stack; move a large variable into a \
    per-CPU array map";
const FEWER_CALLS: &str = "calls nest at most 8 deep, or 16 on the newest kernels, and cannot recurse; inline a \
    function or turn the recursion into a loop";
const NONZERO_SIZE: &str = "show that the size is at least 1: subtract 1, put barrier_var() on it, check it \
    against the limit as an unsigned 64-bit number, put barrier_var() on it again, and add the 1 back";
const REBUILD: &str = "the object's functions and its debug records do not agree; rebuild it with -g, and do \
    not edit its code afterwards";

pub(super) fn for_fault(fault: &Fault) -> &'static str {
    advice! { fault;
        Guard(GuardFault) {
            Calls => "inline every function, or load the program with CAP_BPF",
            .. => "keep pointers whole and inside what they point to, or load the program with CAP_PERFMON",
        }
        Path(PathFault) {
            UninitializedRegister => "give the variable a value on every path before it is used; in assembly, \
                a call leaves r1 to r5 unreadable",
            FramePointerWrite => "copy r10 to another register and change that; a stack frame cannot vary in size",
            DivisionByZero => "divide by a constant other than 0",
            InvalidShift => "shift by less than the width of the operand",
            CastWithoutArena => "refer to the arena map somewhere in this program",
            ArithmeticOnNullable => TEST_NULL,
            ArithmeticOnFixedPointer => "use this kind of pointer as it is, with no offset",
            SubtractionFromStackPointer => "add a negative offset in place of subtracting",
            PointerWithPointer | NarrowPointerArithmetic | PointerSubtractedFromScalar | BitwiseOnPointer
            | OperatorOnPointer => "a pointer allows only adding or subtracting a number, in 64 bits; do the \
                rest of the arithmetic on an offset, and add that",
            HugePointerStep | HugePointerOffset => "keep offsets from a pointer below 2^29; look for a negative \
                number that was converted to unsigned",
            UnboundedPointerStep | PointerStepOutOfBounds => BOUND_INDEX,
            TooManyInstructions | TooManyBranches | TooManyBranchesForCallback => "move branchy code into \
                global functions (__noinline, and not static), which are verified only once; `bpfv profile` \
                shows where the work goes",
            CallStackTooDeep => FEWER_CALLS,
            InfiniteLoop | LoopStates => "bound the loop with a local counter and a constant limit, or use bpf_loop()",
            KernelBug => "this is a limit of the kernel's verifier; rearrange the code near this line, or try \
                another kernel",
            .. => MALFORMED,
        }
        Memory(MemoryFault) {
            InvalidDereference => "dereference only pointers that the verifier knows to be valid; read other \
                addresses with bpf_probe_read_kernel()",
            WriteToReadOnlyMemory | WriteToMapKey => "this memory is read-only; copy it to a variable and change that",
            WriteToPacket => "this type of program may only read the packet; change it in a tc or XDP program",
            InstructionNotForPointer => "use plain loads and stores here; keep what is changed atomically in a map",
            MixedPointerKinds => "one instruction is reached with two kinds of pointer; access each in a branch \
                of its own, with barrier_var() on the result so that the compiler does not merge them",
            Misaligned | MisalignedPacket => "access the data at a multiple of its size: align the variable, \
                or copy it byte by byte",
            PacketOutOfRange | OutsidePacket => "compare the end of what is accessed with data_end first, as in \
                `if ((void *)(header + 1) > data_end) return ...`",
            NegativePointerOffset | ModifiedPointer | VariablePointerOffset => "use the pointer as it was \
                received, with no offset added",
            StackOutOfBounds => "keep the access within the variable: pass its sizeof as the size, and use the \
                map's own key and value types",
            PartialPointerSpill | PartialPointerFill => "store and load a pointer whole, in an aligned 64-bit variable",
            LeaksAddress => "store a number and not an address, or load the program with CAP_PERFMON",
            StackPointerEscapes => "a function's stack ends when it returns; let the caller own the variable",
            UnreadableStack | UnreadableStackRange => "initialise the whole variable first, padding included, as \
                with __builtin_memset(); a dynptr, an iterator or a stored pointer cannot be read as bytes",
            VariableStackAtomic => "use a fixed offset for an atomic operation on the stack",
            ZeroSizedRead => NONZERO_SIZE,
            WriteOverDynptr => "give the helper a buffer that does not overlap the dynptr",
            .. => BOUND_INDEX,
        }
        Call(CallFault) {
            InvalidHelper => "this kernel has no such helper; require a newer one, or test for it with \
                bpf_core_enum_value_exists(enum bpf_func_id, ...) and keep a fallback",
            HelperNotAvailable | HelperNotForProgramType | SocketMapNotWritable => OTHER_TYPE,
            HelperNeedsGpl => USE_GPL,
            HelperNotAllowedAtHook | HelperNeedsTrampoline => "attach the program to a hook that allows this helper",
            HelperMightSleep | HelperSleepsInSection => SLEEP,
            TimerOnRealTimeKernel => "a real-time kernel has no BPF timers; use a bpf_wq, or a timer in user space",
            VoidHookHasNoResult => "this hook has no result; do not set one",
            WrongArgumentType | WrongArgumentStruct => "pass the kind of value that the message expects; a cast \
                does not change what the verifier knows",
            ArgumentMayBeNull => TEST_NULL,
            HelperWritesKernelObject | PacketNotForHelper => "give the helper a buffer on the stack or in a map, and copy",
            NegativeSize | UnboundedSize => "limit the size to that of the buffer, as an unsigned number",
            SizeMayBeZero => NONZERO_SIZE,
            SizeNotConstant => "pass a constant, such as the largest size that is needed",
            LocalStorageFlags => "pass 0 as the flags",
            WrongMapType | NotProgramArray | SocketMapValue | MapCannotBeWalked => "use the helper with a map \
                of the type that it is made for; bpf-helpers(7) lists them",
            CallbackForSeveralMaps => "write a separate call for each map",
            MapNotWritable => "the map is read-only for programs; drop BPF_F_RDONLY_PROG, or change it from user space",
            StringNotReadOnly | StringAddressNotConstant | StringNotInArray | StringNotInData
            | StringNotTerminated => "pass a string that is declared `static const char[]` and ends in a zero",
            InvalidFormat | PartialFormatArgument => "use only conversions that the kernel supports, with one \
                64-bit argument for each",
            FieldOffsetNotConstant | NotAtField | NotAtKptr | FieldMissing => "pass the address of the field \
                itself, declared once, with its proper type, in the map's value or the object",
            MapHasNoBtf => "declare the map's value with __type(), and compile with -g",
            KptrNotReferenced => "declare the field __kptr, not __kptr_untrusted",
            FieldOfAnotherMap => "pass the map that the value was looked up in",
            StackObjectOffsetNotConstant | MisplacedStackObject | NotDynptr => "pass the address of a local \
                variable of the proper type, with no offset",
            NoRoomForDynptr | OverwritesReferencedDynptr => "submit or discard the dynptr before its variable is \
                written or used again",
            DynptrNotInitialized => "initialise the dynptr first; do not copy it, write to it, or use it after \
                it is released",
            WrongDynptrKind => "pass a dynptr of the kind that the message names",
            DynptrIsConstant | ReleasesConstantDynptr => "this dynptr is only lent; use one of your own",
            DynptrDataNotInMap => "make the dynptr from a map value or a global, not from the stack",
            .. => "the kernel's verifier cannot handle this call; check its arguments, or try another kernel",
        }
        Kfunc(KfuncFault) {
            KfuncNotAvailable | CssTasksNotAvailable | PacketNotWritable => OTHER_TYPE,
            KfuncMightSleep | ProgramCannotSleep | SleepsInSection => SLEEP,
            KfuncNeedsRcu | IteratorNeedsRcu => "do all of this between bpf_rcu_read_lock() and bpf_rcu_read_unlock()",
            SharingIsDisabled => "a second reference to an object needs Linux 6.6; until then give each object one owner",
            ReachesTrap => "the compiler found undefined behaviour on this path; initialise every variable",
            ArgumentNotConstant | ResultSizeNotConstant | ResultSizeTooLarge => "pass a constant that fits in 32 bits",
            TrustedMayBeNull => TEST_NULL,
            ArgumentNotTrusted | UnsafePointer => "pass a pointer that the program received as an argument or acquired",
            InvalidBuffer => "pass a buffer that is at least as large as the size that goes with it",
            NothingToRelease | ObjectNotReferenced => "pass an object that the program has acquired and still owns",
            NoRoomForIterator => "destroy the iterator before its variable is used for another",
            IteratorNotInitialized | NotIterator => "create the iterator first; do not copy it, write to it, or \
                use it after it is destroyed",
            LockOfAnotherObject | LockNotHeld => "hold the bpf_spin_lock that is in the same value or object as \
                the list or tree",
            GraphFieldNotFound | WrongNode | WrongNodeOffset => "pass the head and the node that the __contains() \
                declaration names",
            NodeNotInTree | NodeNotHeld => "pass a node that was found in the tree under the same lock",
            NotAllowedInTreeCallback => "do nothing in the tree's callback but compare",
            InvalidTypeArgument | UnknownTypeArgument | PerCpuObjectTooLarge => "name a struct type that this \
                function supports, through its macro",
            .. => "make the arguments match the kernel's declaration of this function",
        }
        Function(FunctionFault) {
            TooManyParameters | TooManyArguments => "a function takes at most five arguments; pass a pointer to a struct",
            GlobalFunctionResultType => "make the function return an integer, or make it static",
            ExceptionCallbackSignature => "declare the callback with one integer parameter",
            InvalidParameterTags => "give the parameter only tags that go together and suit its type",
            NonNullExpected => TEST_NULL,
            ArgumentNotScalar | ArgumentNotInArena | ArgumentNotContext | ContextExpected
            | InvalidFunctionArguments | UnreliableSignature => "pass what the function's declaration says, or \
                make it static, so that it is verified with its caller's values",
            ReturnsStackPointer => "a function's stack ends when it returns; let the caller own the variable",
            CallbackResultNotScalar => "return a number from the callback",
            .. => "a global function takes numbers, the context, and pointers to types of known size; change \
                the parameter, or make the function static",
        }
        Resource(ResourceFault) {
            UnreleasedReference | WouldLeak | PacketLoadWouldLeak => "release the reference, or move it into a \
                map, on every path that has it, early returns included",
            ReleasesUnreferenced | ReleasesUnreferencedDynptr | NotAcquired => "release only what the program has \
                acquired, and only once",
            ReleasesAtOffset => "pass the pointer as it was acquired, with no offset",
            SeveralReferences => "pass at most one acquired pointer to a call",
            CallUnderLock | GlobalCallInSection | GlobalFunctionMightSleep => "make the call before the section \
                begins or after it ends",
            LeavesInsideSection | SectionNotClosed | PreemptionNotEnabled => "end the section first, on every path",
            UnlockOfAnotherLock | UnlockOutOfOrder => "unlock through the same pointer that was locked, with no \
                new lookup, innermost lock first",
            LockInTreeCallback | RcuInTreeCallback => "do nothing in the tree's callback but compare",
            NoRoomForIrqFlag | IrqFlagNotInitialized | WrongIrqRestore | IrqRestoreOutOfOrder => "save the flags \
                in a local variable of their own, and restore them once, in reverse order, with the matching function",
            .. => "pair each lock with one unlock, on every path",
        }
        Load(LoadFault) {
            UnknownFlags => "use a section that this kernel knows, such as `xdp` in place of `xdp.frags`",
            ProgramSize => "split the program with tail calls, or unroll less",
            .. => "choose a program type, hook and flags that this kernel has; `--type` overrides the section's name",
        }
        Structure(StructureFault) {
            UnknownOpcode | ReservedLoadFields | BrokenWideLoad => MALFORMED,
            TooManySubprogs => "a program has at most 256 functions; inline some",
            BackEdge => "remove the recursion or the loop that this jump closes",
            Unreachable => "remove the code that nothing leads to",
            RunsOffEnd => "a function has to end with a return, so it cannot panic or call what never returns; in \
                Rust, replace indexing and unwrap() with get() and a match",
            InvalidCallTarget | JumpOutOfRange | JumpIntoWideLoad => "jump only to the start of an instruction in \
                the same function, and call only functions that are linked in",
            .. => "name one global function, other than the program, as the exception callback",
        }
        Record(RecordFault) {
            PacketLoadWithoutTypes | TailCallWithoutTypes => "compile with -g, or inline the function",
            PacketLoadResult | TailCallResult => "make the function return int",
            .. => REBUILD,
        }
        Reference(ReferenceFault) {
            KfuncNeedsGpl => USE_GPL,
            TooManyMaps | TooManyKfuncs => "use fewer in one program, or split it with tail calls",
            ForbiddenField => "keep that field in a map that only other types of program use",
            StructOpsMap | MapInSleepable | NoDirectValue => "use a map of another type here",
            MapAllocates => "take BPF_F_NO_PREALLOC out of the map's flags",
            SecondCgroupStorage | SecondArena => "merge the two maps into one",
            NotDeviceBound => "load the program bound to a device, with BPF_F_XDP_DEV_BOUND_ONLY",
            ValueOffsetTooLarge | OutsideValue => "keep the address within the global's section",
            .. => "refer only to maps of this object and to symbols that this kernel has; `--btf` adds a module's",
        }
        Attach(AttachFault) {
            LsmNeedsGpl | OperationNeedsGpl => USE_GPL,
            SyscallMustSleep => "load the program as sleepable",
            CannotSleep | CgroupLsmSleeps | NotSleepable | AtomicTracepoint => "drop `.s` from the section's name, or choose a hook \
                that may sleep",
            NotModifiable => "fmod_ret works only on security hooks and on functions that allow error injection; \
                use fentry or fexit",
            ArgumentNeedsArena => "refer to the arena map somewhere in this program",
            NeverReturns => "use fentry for a function that never returns",
            TailCallWithReference => "do the work in this program, with no tail call",
            .. => "attach to a target that this kernel supports for the program's type; `--attach` names another",
        }
        Signature(SignatureFault) {
            .. => "a trampoline cannot pass this function's arguments; use a kprobe, or attach to its caller",
        }
        Extension(ExtensionFault) {
            TargetWithoutTypes | ExtensionNeedsTypes => "compile both objects with -g",
            ExtensionChangesPacket | ExtensionMaySleep => "do only what the replaced function may do, or let that \
                function do it too",
            .. => "target a global function of an ordinary program, and declare the same signature",
        }
        ContextType(ContextTypeFault) {
            .. => "declare the __arg_ctx parameter as a pointer to this program type's context, or as `void *`",
        }
        Access(AccessFault) {
            ContextAccess | SocketAccess | FlowKeysAccess => "access only the fields that this type of program is \
                offered, each with its own size; check that the context's type suits the section",
            ReleasedArgument => "read the argument once, and keep it in a variable",
            NegativeBufferOffset | VariableBufferOffset | NegativeObjectOffset | VariableObjectOffset =>
                "use a constant offset within the object, or read with bpf_probe_read_kernel()",
            ReadOnlyMap | WriteOnlyMap | FrozenArray => "the map's flags forbid this access; change them, or use \
                another map",
            SpecialField | SpecialObjectField | KptrByHelper => "touch a lock, timer, list or kptr only through \
                its helpers; copy the other fields one by one",
            ObjectNeedsGpl => USE_GPL,
            ForeignMemory => "read user memory with bpf_probe_read_user(), and per-CPU memory through bpf_per_cpu_ptr()",
            UnownedObject | StoreToUptr | WriteToMapObject => "the program does not own this memory; change a copy",
            .. => "load a kptr whole, and change it with bpf_kptr_xchg(), to NULL or a pointer of its declared type",
        }
        Walk(WalkFault) {
            .. => "access a member of the struct, within its size; to read beyond it or as another type, use \
                bpf_core_cast() or bpf_probe_read_kernel()",
        }
        Write(WriteFault) {
            .. => "the program may not write this part of a kernel object; keep your state in a map or local storage",
        }
        SpecialLoad(SpecialLoadFault) {
            CallbackWithoutTypes => "compile with -g",
            GlobalCallback | MainAsCallback => "make the callback a static function",
            PacketLoadNotAllowed | PacketLoadWithoutContext => "these loads need an skb context in r6; read the \
                packet directly, or with a helper such as bpf_skb_load_bytes()",
            .. => MALFORMED,
        }
        Result(ResultFault) {
            FunctionReturnsPointer | ReturnsPointer => "return a number, not a pointer",
            .. => "return a value in the range that the message gives, on every path",
        }
        Finish(FinishFault) {
            StackTooLarge => SMALLER_STACK,
            StackTooLargeForTailCall => "make the tail call from the main function, or keep its callers under 256 \
                bytes of stack",
            CallChainTooDeep => FEWER_CALLS,
            NoFunctionToCompile => "take the address only of the start of a function",
            MissingKfunc => "call the function only where bpf_ksym_exists() says that the kernel has it",
            SignedArenaLoad => "load the value as unsigned and extend it afterwards, or compile with -mcpu=v3",
            CallsExceptionCallback => "reach the exception callback only through bpf_throw()",
            LongJumpNotCompiled => "compile with -mcpu=v3",
            OverrideWithTailCalls => "do the work in this program, with no tail call",
            .. => "move this out of the callback, into the function that starts it",
        }
        TracedArgument(ArgumentFault) {
            .. => "declare the program's parameters as the traced function has them; only fexit and fmod_ret \
                get its result",
        }
    }
}
