//! Facts planted in long chats, asked for in other words and forms. The sentences are model-written.
use super::hits;
use crate::common::{Conversation, DAY, Home, store::KEY};

/// Each line is a fact, then a question that shares a stem with it.
const ENGLISH: &str = "\
I'm allergic to walnuts, so keep them out of any recipe | which nut gives me an allergic reaction
We parked the camper behind the old bakery | where did we leave the campers
My sister graduated in Porto last June | when was her graduation
The plumber charged 340 for mending the boiler | how much did the plumbers charge us
I've been learning the cello since spring | what instrument did I learn
Our landlord raises the rent every March | when is the rent raised
I hid the spare keys under the blue flowerpot | where is my spare key hidden
The vet vaccinated Biscuit on Tuesday | when did the dog get its vaccination
We adopted two kittens from the shelter | tell me about the kitten adoption
I invested the bonus in index funds | what investment did I make with the money
Dad retired from the railways at sixty | what did my father do before retirement
The café on Rua Nova closes at four | what is the closing time of that cafe";
const SPANISH: &str = "\
Soy alérgica a las nueces, no las pongas en ninguna receta | ¿qué fruto seco me da reacciones alergicas?
Aparcamos la furgoneta detrás de la panadería | ¿dónde dejé aparcado el coche?
Mi hermana se graduó en Oporto en junio | ¿cuándo fue que se graduaron?
El fontanero cobró 340 por arreglar la caldera | ¿cuánto nos cobraron por el arreglo?
Llevo desde la primavera aprendiendo violonchelo | ¿qué instrumento aprendí?
El casero sube el alquiler cada marzo | ¿cuándo suben los alquileres?
Escondí las llaves debajo de la maceta azul | ¿dónde está escondida la llave?
La veterinaria vacunó a Galleta el martes | ¿cuándo le pusieron las vacunas al perro?
Adoptamos dos gatitos del refugio | háblame del gatito adoptado
Compuse una canción para la boda de Inés | ¿para quién eran mis canciones?
Papá se jubiló del ferrocarril a los sesenta | ¿a qué edad decidió jubilarse mi padre?
La cafetería de la plaza cierra a las cuatro | ¿a qué hora cierran las cafeterias?";
const CHINESE: &str = "\
我对核桃过敏,菜谱里别放 | 我吃什么会过敏
我们把房车停在老面包店后面了 | 房车现在在哪里
我妹妹去年六月在波尔图毕业 | 她是什么时候毕业的
水管工修锅炉收了三百四 | 锅炉维修花了多少钱
我从春天开始学大提琴 | 我的提琴练了多久
房东每年三月涨房租 | 房租什么时候会变
备用钥匙藏在蓝色花盆下面 | 我把钥匙放到哪儿了
兽医星期二给饼干打了疫苗 | 狗是哪天接种疫苗的
我们从收容所领养了两只小猫 | 说说领养的事
我把奖金投进了指数基金 | 我买的是哪种基金
爸爸六十岁从铁路退休 | 我父亲退休前做什么工作
广场上的咖啡馆四点关门 | 那家咖啡店几点打烊";

/// Small talk is put together from one piece of each line. It shares its common words with the questions.
const ENGLISH_TALK: &str = "\
what did|when did|where did|how much did|tell me why|I wonder if|which day did
my father|the dog|we|my boss|her friend|the old neighbour|I
leave|make|get|pay for|look at|close|talk about|give us
the money|that report|the time sheet|my key results|the dinner|the car|the blue folder
before lunch|last June|on Tuesday|with the team|at four|is what I ask|every week";
const SPANISH_TALK: &str = "\
¿qué día|¿cuándo|¿dónde|¿cuánto|dime por qué|no sé si|¿para quién
mi padre|el perro|mi jefa|su amiga|el vecino|la niña
dejó|hizo|pagó|miró|decidió|nos da|fue a ver
el dinero|los informes|la hora|mis cosas|la cena|el coche|la carpeta azul
antes de comer|en junio|el martes|con el equipo|a las cuatro|que está en casa|cada semana";
const CHINESE_TALK: &str = "\
什么时候|我想知道|你说说|不知道哪天|现在|请问
我父亲|那只狗|我们|我的老板|她朋友|那家邻居
放到哪儿了|做了|花了多少钱买|看了|在哪里吃|几点去拿
工作的事|那份报告|什么东西|晚饭|汽车|蓝色文件夹
在午饭前|是去年六月的|星期二|用了多久|四点|每个星期";

fn small_talk(pieces: &str, random: &mut fastrand::Rng) -> String {
    let words: Vec<_> = pieces
        .lines()
        .map(|line| random.choice(line.split('|').collect::<Vec<_>>()).unwrap())
        .collect();
    words.join(if pieces == CHINESE_TALK { "" } else { " " })
}

#[test]
fn nine_in_ten_planted_facts_are_among_the_first_ten_hits() {
    for (facts, talk) in [
        (ENGLISH, ENGLISH_TALK),
        (SPANISH, SPANISH_TALK),
        (CHINESE, CHINESE_TALK),
    ] {
        let facts: Vec<_> = facts
            .lines()
            .map(|line| line.split_once(" | ").unwrap())
            .collect();
        let mut random = fastrand::Rng::with_seed(15);
        let mut chat = Conversation::aged("long", 30 * DAY);
        for (fact, _) in &facts {
            for turn in 0..40 {
                let said = if turn == 20 {
                    (*fact).to_owned()
                } else {
                    small_talk(talk, &mut random)
                };
                chat.user(&said).assistant(&small_talk(talk, &mut random));
            }
        }
        let home = Home::new();
        home.state.add(KEY, &chat);
        home.json(&["cleanup", "--keep", "20"]);
        let missed: Vec<_> = facts
            .iter()
            .filter(|(fact, question)| !hits(&home, &[question]).iter().any(|hit| hit == fact))
            .collect();
        println!("missed {} of {}: {missed:?}", missed.len(), facts.len());
        assert!(missed.len() * 10 <= facts.len());
    }
}
